"""What every layer speaks of: series, columns, records, errors, schemas and stored forms."""
