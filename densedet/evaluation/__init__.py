"""COCO AP and count errors, equal to pycocotools and in bounded memory. Nothing here needs torch."""
