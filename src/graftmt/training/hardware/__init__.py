"""Devices, processes and sharding."""
