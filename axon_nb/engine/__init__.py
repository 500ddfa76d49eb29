"""The handles: read, replay or ask, commit. Every interface goes through here."""
