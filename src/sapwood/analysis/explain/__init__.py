"""What drives a model: importance, dependence, SHAP values and interactions."""
