"""Rewriting wheels so that their copies keep apart."""
