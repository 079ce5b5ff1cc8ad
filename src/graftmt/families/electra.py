"""ELECTRA, as an encoder. CTranslate2 has no place for the projection after its embeddings."""

from graftmt.families.base import Family


class Electra(Family):
    name = "ELECTRA"
    roles = ("encoder",)
    layers = "encoder.layer"
