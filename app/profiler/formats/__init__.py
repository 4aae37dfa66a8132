"""Recordings as files and as text. docs/reference/files.md describes each format."""

from .chrome.export import write_trace
from .csv_tables import csv_text, write_csv, write_csv_folder
from .files import decode, load, save
from .json_report import json_report, json_report_text, write_json_report
from .lanes import encode
from .terminal import print_report
from .validation import validate

__all__ = [
    "csv_text",
    "decode",
    "encode",
    "json_report",
    "json_report_text",
    "load",
    "print_report",
    "save",
    "validate",
    "write_csv",
    "write_csv_folder",
    "write_json_report",
    "write_trace",
]
