"""Text, plots and the HTML report of models and results."""
