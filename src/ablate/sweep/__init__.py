"""From a command's jobs to finished runs: plan, workers and progress."""
