"""The ways in: the command, child processes, pytest, the debug hook and the sampler."""
