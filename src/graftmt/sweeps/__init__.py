"""`graftmt sweep`: a W&B sweep file, run on Optuna with no server."""

import optuna

# The sweep reports its own progress.
optuna.logging.set_verbosity(optuna.logging.WARNING)
