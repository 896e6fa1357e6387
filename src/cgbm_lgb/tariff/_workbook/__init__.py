"""A tariff as a spreadsheet that can be edited and read back."""
