"""The jobs that a run can do: one folder each."""
