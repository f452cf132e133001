"""Formatting of dates and timestamps for display."""

from datetime import date, datetime, tzinfo


def format_date(day: date) -> str:
    """Format a date unambiguously.

    Args:
        day: The date.

    Returns:
        Text such as "9 Jan 2027".
    """
    return f"{day.day} {day:%b %Y}"


def format_timestamp(timestamp: str, time_zone: tzinfo | None = None) -> str:
    """Format a timestamp as a date and a time of day in the reader's time zone.

    Args:
        timestamp: An ISO 8601 time with a UTC offset.
        time_zone: The reader's time zone. Default: this machine's.

    Returns:
        Text such as "9 Jan 2027, 18:33".
    """
    local_time = datetime.fromisoformat(timestamp).astimezone(time_zone)
    return f"{format_date(local_time)}, {local_time:%H:%M}"
