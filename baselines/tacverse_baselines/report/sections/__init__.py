"""The tables, plots and text for each kind of study and run."""
