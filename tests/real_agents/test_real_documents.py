"""A real agent makes documents through the bridge alone, with packages that are found on the way."""

import docx
import openpyxl

from support.calls import pending
from support.machine import wait_until
from support.repos import skill

KIT = {
    "skills/docx/SKILL.md": skill("docx", body="First `pip install python-docx lxml typing-extensions`."),
    "skills/docx/scripts/letters.py": "import docx\ndef new(text):\n"
    "    (file := docx.Document()).add_paragraph(text)\n    return file",
    "skills/xlsx/SKILL.md": skill("xlsx", body="First `pip install openpyxl et-xmlfile`."),
    "skills/xlsx/scripts/total.py": "import sys, openpyxl\nbook = openpyxl.load_workbook(sys.argv[1])\n"
    "book.active.append([sum(row[0].value for row in book.active)])\nbook.save(sys.argv[1])",
}
LETTER = """pip install python-docx && python - <<'EOF'
from letters import new
new("The pier opens in May.").save("letter.docx")
EOF"""
SHEET = """pip install openpyxl && python - <<'EOF' && python scripts/total.py fees.xlsx
import openpyxl
book = openpyxl.Workbook()
for fee in (30, 12):
    book.active.append([fee])
book.save("fees.xlsx")
EOF"""


def test_an_agent_makes_a_docx_and_an_xlsx(machine, model, cli, index):
    for name in ("python_docx", "lxml", "typing_extensions", "openpyxl", "et_xmlfile"):
        index.add_installed(name)
    machine.install("kit", KIT)
    model.script(
        ("read_skill", {"skill": "docx"}),
        ("run_shell", {"skill": "docx", "command": LETTER}),
        ("run_shell", {"skill": "xlsx", "command": SHEET}),
    )
    asked = []
    with machine.start("orkas", "exec", "--", *cli.headless) as process:
        process.stdin.write("Make them")
        process.stdin.close()
        process.stdin = None
        for _ in range(2):
            [request] = wait_until(lambda: pending(machine), 90)
            asked.append([need.kind for need in request.needs])
            machine.orkas("approvals", "allow", request.id, "--run")
        process.communicate()

    assert asked == [["dependencies", "shell"], ["dependencies"]]
    assert docx.Document(machine.workspace / "letter.docx").paragraphs[0].text == "The pier opens in May."
    assert openpyxl.load_workbook(machine.workspace / "fees.xlsx").active["A3"].value == 42
