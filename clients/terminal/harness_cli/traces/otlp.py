"""Sends spans over OTLP/HTTP. The exporter reads the OTEL_EXPORTER_OTLP_* variables itself."""

import logging
import re
from collections.abc import Sequence
from logging.handlers import BufferingHandler
from urllib.parse import urlsplit

from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.trace.export import SpanExportResult

from harness import HarnessError
from harness.formatting import shorten

BATCH = 256


def send(spans: Sequence[ReadableSpan], url: str) -> None:
    """Exports spans to `url`, or to the receiver that the environment names. Does blocking I/O."""
    if url and (parts := urlsplit(url)).path in ("", "/"):
        url = parts._replace(path="/v1/traces").geturl()
    # The exporter reports its errors only in its log.
    captured = BufferingHandler(1000)
    logging.getLogger("opentelemetry").addHandler(captured)
    try:
        exporter = OTLPSpanExporter(url or None)
    except (ValueError, OSError) as error:
        raise HarnessError(f"An OTEL_EXPORTER_OTLP_* variable cannot be used: {error}") from error
    try:
        for sent in range(0, len(spans), BATCH):
            if exporter.export(spans[sent : sent + BATCH]) is not SpanExportResult.SUCCESS:
                why = _reason(captured.buffer[0].getMessage()) if captured.buffer else "It gave no reason"
                raise HarnessError(
                    f"The receiver took {sent} of {len(spans)} spans. {why}. Check its address, "
                    "that it speaks OTLP over HTTP, and any key in OTEL_EXPORTER_OTLP_HEADERS."
                )
            captured.flush()
    finally:
        exporter.shutdown()  # type: ignore[no-untyped-call]


def _reason(logged: str) -> str:
    if cause := re.search(r"\[Errno -?\d+\] ([\w ]+)", logged):
        return f"It cannot be reached: {cause[1]}"
    return shorten(logged.partition(", retrying in")[0], 400).rstrip(".")
