"""An audit's report and workbook."""
