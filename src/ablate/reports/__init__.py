"""Tables, figures and W&B runs, made from the store alone."""
