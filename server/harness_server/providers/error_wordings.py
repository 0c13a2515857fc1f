"""The words by which model servers name each kind of error. A new wording is one more pattern here."""

import re

from harness_server.common.regex import lazy_regex


def _any_of(*patterns: str) -> re.Pattern[str]:
    return lazy_regex("|".join(patterns), re.IGNORECASE)


_TOO_MUCH = r"(exceed|too (long|large|big|many)|(longer|greater|larger|more) than|overflow|surpass)"
_WINDOW = r"(context[ _-]?(length|window|size|limit)|(model|sequence|seq)[ _]len|model token limit|n_ctx)"

OVERFLOW = _any_of(
    rf"{_TOO_MUCH}.{{0,60}}{_WINDOW}",
    rf"{_WINDOW}.{{0,30}}{_TOO_MUCH}",
    r"tokens to keep|keep the first \d+ tokens|context (the )?overflows",
    r"exceeds? (the )?(available |model's )?context",
    r"maximum (allowed )?(context|prompt|input|model) length",
    r"(prompt|input|conversation)( length| tokens?)?( is| was)? too (long|large)",
    r"(prompt|input) (token count|tokens|length)\b.{0,40}exceed",
    r"prompt exceeds max|max_prompt_tokens|input token count|range of input length",
    r"reduce the length of the (messages|prompt|input)",
    r"`inputs` tokens \+ `max_new_tokens`",
    r"(total|message) tokens.{0,40}exceed|token limit exceeded|too many (input )?tokens",
    r"configured context size|prompt ?超长",
    r"prompt \(\d+ tokens\) is too long|(messages|input)'?: array too long",
)
# The request has too many bytes, which may be an image's.
TOO_MANY_BYTES = _any_of(r"\brequest_too_large\b|body exceeds \d+ bytes")
# A limit that sounds like the window, but is the account's or the reply's.
OTHER_LIMIT = _any_of(r"\b(daily|weekly|monthly|quota)\b|(output|completion) token limit")
RATE_LIMIT = _any_of(
    r"rate[ _-]?limit|too many requests|throttl|tokens per (min|hour|day)", r"too many tokens, please wait"
)
# What follows these words is the request's or the model's own text, which says nothing of the error.
ECHO = _any_of(r"""['"]input['"]: ?['"\[{]|input_value=|\braw=['"]|last read: |(?<=at pos )\d+: """)
# One request is larger than a whole minute's allowance. Groq and OpenAI say "Used" too if it is not.
OVER_ALLOWANCE = lazy_regex(r"per min.{0,20}Limit:? (\d{1,12}), Requested:? ~?(\d{1,12})", re.IGNORECASE)
# Gemini's, which names a wait of seconds even when the quota is a day's, or the plan has none.
DAILY_QUOTA = _any_of(r"PerDay")
NO_QUOTA = _any_of(r"quota exceeded.{0,200}limit: 0\b")
OVERLOADED = _any_of(r"overload", r"(at|over|out of|no) capacity", r"high demand", r"slow_down", r"is busy")
NO_CREDIT = _any_of(
    r"insufficient[ _](quota|credit|balance|funds|account balance)",
    r"(credit|account) balance|balance is (too low|insufficient)|余额不足",
    r"(out of|any|available|more) credits",
    r"spend(ing)?[ _]limit|billing_(hard_limit|not_active)|specified.{0,20}usage limits",
    r"exceeded_current_quota|arrearage|(?<!thinking.)budget.{0,20}exceeded|extra usage is required",
)
POLICY = _any_of(
    r"(content|usage|cyber|bio|safety)[ _](management |filtering )?polic(y|ies)",
    r"content_filter|policy_?violation|moderation|\bflagged\b|safety (system|reasons)",
    r"data_?inspection_?failed|content exists risk|(inappropriate|sensitive|prohibited)[ _]content",
)
BAD_KEY = _any_of(r"api key not valid|valid api key|invalid_api_key|incorrect api key|api key expired")
REGION = _any_of(
    r"unsupported_country|(country|region|location).{0,30}not supported|in your (region|country)"
)
NO_ACCESS_TO_MODEL = _any_of(r"access to (the |this )?model|model_not_found|must be verified")
NO_TOOLS = _any_of(
    r"not support (tool|function)|support tool use|tool.?(call|choice|use).{0,30}(not supp|requires)"
)
UNKNOWN_MODEL = _any_of(
    r"model.{0,80}(not (be )?found|not exist|not a valid|retired|decommissioned|deprecated)",
    r"(invalid|unknown|unsupported|no such)[ _]model|model_not_found|valid model",
    r"model: \S+ not_found_error|no endpoints found for|supported.{0,10} model names",
    r"model.{0,80}no longer (available|supported)",
)
STALE_THINKING = _any_of(r"signature|encrypted.content|thinking.{0,40}block", r"\brs_\w{8}")
IMAGES = _any_of(r"image|\bvision|multi-?modal")
# How servers that know no images refuse a message that has one.
ODD_CONTENT = _any_of(r"content.{0,30}\b(type|part)|item type|message format")
# Groq and others check a model's call themselves, and answer a bad one with a 400.
BAD_GENERATION = _any_of(r"tool_use_failed|output_parse_failed|failed_generation")
# The error is about one message, and so not about what the model can do.
ONE_MESSAGE = _any_of(r"\b(messages|input|contents)[.\[]\d")
ONE_PICTURE = _any_of(r"\b(gif|webp|png|jpe?g|animated|dimensions?|pixels)\b|image (format|size)|larger than")
# Of the errors about images, those that blame the model and not one picture.
TEXT_ONLY = _any_of(
    r"(not|n't) (support|accept|allow)s? (image|vision|multi)",
    r"(images?|image[ _](input|url|content)s?|vision)\W{0,2} (is |are )?(not|only) (support|enabled|allow)",
    r"support image input|not an? (multi-?modal|vision|vlm)|text.only|unknown variant .?image",
    r"content.{0,3} must be a string|at most 0 image|missing data required for image",
)
# The server does not take a field of the request, or the value that it has.
UNSUPPORTED = _any_of(
    r"unsupported|unknown|unrecogni[sz]ed|unexpected|invalid|extra|additional propert|deprecated",
    r"(not|n't|no longer) (\w+ )?(support|allow|permit|accept|enabled|available|valid|recogni)",
    r"only (supported|allowed|available)|must be|should be|cannot|instead",
)
