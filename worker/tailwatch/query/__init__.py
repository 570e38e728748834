"""Answers from the output topics. Everything here blocks, and reads only when it is asked."""
