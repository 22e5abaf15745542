"""Analysis Services' named formats as Excel's codes, for US English."""

NAMED = {
    "General Number": "General",
    "Currency": "$#,##0.00;($#,##0.00)",
    "Fixed": "0.00",
    "Standard": "#,##0.00",
    "Percent": "0.00%",
    "Scientific": "0.00E+00",
    "Yes/No": '"Yes";"Yes";"No"',
    "True/False": '"True";"True";"False"',
    "On/Off": '"On";"On";"Off"',
    "General Date": "m/d/yyyy h:mm:ss AM/PM",
    "Long Date": "dddd, mmmm d, yyyy",
    "Medium Date": "dd-mmm-yy",
    "Short Date": "m/d/yyyy",
    "Long Time": "h:mm:ss AM/PM",
    "Medium Time": "hh:mm AM/PM",
    "Short Time": "hh:mm",
}
