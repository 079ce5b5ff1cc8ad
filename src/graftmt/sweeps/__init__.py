"""`graftmt sweep`: a W&B sweep file, run on Optuna with no server."""
