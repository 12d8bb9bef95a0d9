"""The experiments of Mansour and Sahar, run again."""
