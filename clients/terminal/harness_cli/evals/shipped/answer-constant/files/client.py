TIMEOUT_SECONDS = 30
MAX_RETRIES = 7
MAX_REDIRECTS = 4


def may_retry(attempt):
    return attempt < MAX_RETRIES
