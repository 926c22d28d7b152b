"""Reading machine code, to learn what static initialisers register."""
