import fastlogit


def pytest_report_header():
    return f"fastlogit back end: {fastlogit.backend()}"
