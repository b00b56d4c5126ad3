"""Every guess about a file, as functions of a sample of it. The readers are told the answers.

| Module | Decides |
|---|---|
| `signatures` | From the first bytes: Parquet, a workbook, text, or a format that is refused |
| `tools` | Which tool exported the table, and what is known of each |
| `format` | From the first lines: JSON, fastText, a table or plain lines |
| `dialect` | A CSV's delimiter and quoting |
| `header`, `footer` | Which rows are titles, headings, data or closing remarks |
| `spills` | What a cell under no heading means for its row |
| `records` | Where a JSON file keeps its records, and which nested fields are columns |
| `sheets` | Which sheet of a workbook holds the data |
| `columns` | Which column is the text, and which the label |
| `labels` | Whether the labels that were read show that the file was misread |
| `values` | How numbers, dates and lists are spelled |
"""
