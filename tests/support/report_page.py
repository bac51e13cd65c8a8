"""Queries of a report page that is open in Playwright."""


def find_panel(page, title):
    return page.locator(f".panel:has(> h3:text-is('{title}'))")


def get_column_texts(page, column_number):
    return page.locator(f"tbody td:nth-child({column_number})").all_text_contents()


def get_tick_labels(chart, axis="y"):
    return chart.locator(f".{axis}tick text").all_text_contents()


def get_center(element):
    element.scroll_into_view_if_needed()
    box = element.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def is_horizontally_inside(element, container):
    inner, outer = element.bounding_box(), container.bounding_box()
    return outer["x"] <= inner["x"] <= outer["x"] + outer["width"] - inner["width"] + 1
