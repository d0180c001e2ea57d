"""Tables in text, workbooks and Parquet: a record to a row."""
