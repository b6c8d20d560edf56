"""Print the text of a PDF or Office file. The argument is its suffix, and the file comes on stdin."""

import io
import re
import resource
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from datetime import datetime, time
from typing import IO, Any

MAX_CHARACTERS = 20_000_000
MAX_MEMORY = 4 << 30
NO_TEXT = "(No text. It may be a scan.)"


def _pdf(file: IO[bytes]) -> Iterator[str]:
    import pypdfium2

    for number, page in enumerate(pypdfium2.PdfDocument(file), 1):
        text = page.get_textpage().get_text_bounded().replace("\r\n", "\n")
        yield f"[Page {number}]\n{text.strip() or NO_TEXT}"
        page.close()


def _docx(file: IO[bytes]) -> Iterator[str]:
    import docx

    document = docx.Document(file)
    margins = (each for section in document.sections for each in (section.header, section.footer))
    unlinked = [margin for margin in margins if not margin.is_linked_to_previous]
    marks = {style.style_id: _heading_mark(style.name or "") for style in document.styles}
    for holder in (document, *unlinked):
        for part in holder.iter_inner_content():
            yield from _docx_part(part, marks)


def _heading_mark(style: str) -> str:
    """Return the Markdown prefix for a heading style."""
    heading = re.fullmatch(r"heading ([1-9])|title", style, re.IGNORECASE)
    return "#" * min(int(heading[1] or 1), 6) + " " if heading else ""


def _docx_part(part: Any, marks: Mapping[str, str]) -> Iterator[str]:
    """Read the XML itself, since the library's own text leaves out tracked insertions and text boxes."""
    if hasattr(part, "rows"):
        yield from (_row(_docx_text(cell) for cell in row.tc_lst) for row in part._tbl.tr_lst)
    else:
        text = _docx_text(part._p)
        yield text and marks.get(part._p.style, "") + text


def _docx_text(element: Any) -> str:
    marks = {"tab": "\t", "br": "\n", "p": "\n"}
    is_current = "not(ancestor::*[local-name()='Fallback' or local-name()='moveFrom'])"
    found = element.xpath(f"(.//w:p | .//w:t | .//w:r/w:tab | .//w:br)[{is_current}]")
    return "".join(marks.get(each.tag.rpartition("}")[2]) or each.text or "" for each in found).strip("\n")


def _xlsx(file: IO[bytes]) -> Iterator[str]:
    """Yield the sheets' rows. A formula stands in for a value that has not been calculated."""
    import openpyxl

    values = openpyxl.load_workbook(file, read_only=True, data_only=True)
    formulas = openpyxl.load_workbook(file, read_only=True, data_only=False)
    for sheet, formula_sheet in zip(values.worksheets, formulas.worksheets, strict=True):
        yield f"[Sheet {sheet.title}]"
        for each in (sheet, formula_sheet):
            each.reset_dimensions()  # Some programs state a wrong size.
        for number, rows in enumerate(zip(sheet.values, formula_sheet.values, strict=True), 1):
            cells = [formula if value is None else value for value, formula in zip(*rows, strict=True)]
            if line := _row(map(_displayed, cells)).rstrip("\t"):
                yield f"{number}\t{line}"


def _displayed(value: object) -> object:
    """Return a value as spreadsheet programs show it: with 15 digits, or as a date without midnight."""
    if isinstance(value, float):
        return f"{value:.15g}"
    return value.date() if isinstance(value, datetime) and value.time() == time.min else value


def _pptx(file: IO[bytes]) -> Iterator[str]:
    import pptx

    for number, slide in enumerate(pptx.Presentation(file).slides, 1):
        yield f"[Slide {number}]"
        yield from _shape_texts(slide.shapes)
        if slide.has_notes_slide and (notes := slide.notes_slide.notes_text_frame) and notes.text:
            yield f"Notes: {notes.text}"


def _shape_texts(shapes: Iterable[Any]) -> Iterator[str]:
    for shape in shapes:
        if hasattr(shape, "shapes"):
            yield from _shape_texts(shape.shapes)
        elif getattr(shape, "has_table", False):
            yield from (_row(cell.text for cell in row.cells) for row in shape.table.rows)
        elif shape.has_text_frame and shape.text_frame.text:
            yield shape.text_frame.text.replace("\v", "\n")


def _row(cells: Iterable[object]) -> str:
    return "\t".join("" if cell is None else " ".join(str(cell).split()) for cell in cells)


READERS: dict[str, Callable[[IO[bytes]], Iterator[str]]] = {
    ".pdf": _pdf,
    ".docx": _docx,
    ".xlsx": _xlsx,
    ".xlsm": _xlsx,
    ".pptx": _pptx,
}


def main() -> None:
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_AS, (MAX_MEMORY, MAX_MEMORY))
    remaining = MAX_CHARACTERS
    try:
        for line in READERS[sys.argv[1]](io.BytesIO(sys.stdin.buffer.read())):
            if (remaining := remaining - len(line) - 1) < 0:
                sys.exit(f"it has over {MAX_CHARACTERS:,} characters of text")
            sys.stdout.buffer.write(f"{line}\n".encode(errors="replace"))
    except Exception as error:
        sys.exit(f"it is damaged, encrypted or no {sys.argv[1]} file ({' '.join(str(error).split())[:200]})")


if __name__ == "__main__":
    main()
