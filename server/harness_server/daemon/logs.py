"""Writes `daemon.log` as JSON lines, with rotation, off the event loop."""

import logging
import queue
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from logging.handlers import QueueHandler, QueueListener, RotatingFileHandler
from pathlib import Path

import structlog
from structlog.typing import Processor

from harness_protocol.limits import MIB


@contextmanager
def logging_to(path: Path, max_bytes: int = 5 * MIB) -> Iterator[None]:
    common: list[Processor] = [
        structlog.stdlib.add_log_level,
        structlog.processors.TimeStamper("iso", key="time"),
        structlog.processors.format_exc_info,
    ]
    structlog.configure(
        [*common, structlog.stdlib.ProcessorFormatter.wrap_for_formatter],
        logger_factory=structlog.stdlib.LoggerFactory(),
        wrapper_class=structlog.stdlib.BoundLogger,
    )
    lines: queue.SimpleQueue[logging.LogRecord] = queue.SimpleQueue()
    handler = QueueHandler(lines)
    handler.setFormatter(
        structlog.stdlib.ProcessorFormatter(structlog.processors.JSONRenderer(), foreign_pre_chain=common)
    )
    file = RotatingFileHandler(path, maxBytes=max_bytes, backupCount=2, encoding="utf-8")
    writer = QueueListener(lines, file)
    # On a full disk the log is lost, but the daemon must go on.
    logging.raiseExceptions = False
    logging.captureWarnings(True)
    logging.getLogger().addHandler(handler)
    logging.getLogger("harness_server").setLevel(logging.INFO)
    writer.start()
    try:
        yield
    finally:
        logging.getLogger().removeHandler(handler)
        writer.stop()
        with suppress(OSError):
            file.close()
