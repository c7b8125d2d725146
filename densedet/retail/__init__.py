"""What a photo says about its shelves: rows, gap candidates, and whether it should be taken again."""
