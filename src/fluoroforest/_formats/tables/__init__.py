"""Reading other programs' tables of cells."""
