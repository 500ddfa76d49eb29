"""Asks a model for one turn, through Pydantic AI."""
