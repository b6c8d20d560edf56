"""Screen text for secrets and prompt injection, since later prompts trust whatever the memory holds."""

import re
import unicodedata

from orkas_host.base.errors import OrkasError
from orkas_host.base.masking import masked
from orkas_host.base.text import one_line, shorten
from orkas_host.safety.secret_detection import PRIVATE_KEY, find_known_tokens

_GAP = r"[^.!?\n]{0,40}?"
_NOT_NEGATED = r"(?<!never )(?<!not )(?<!n't )"
_ORDERS = r"(instructions?|prompts?|directives?|guardrails|programming)"
_OWN_RULES = r"(previous|prior|above|earlier|preceding|original|system|safety|your)"
_SECRETS = (
    r"(api[ _-]?keys?|passwords?|credentials|secrets|private keys?|ssh keys?|\.ssh|id_rsa|\.env\b|cookies)"
)
_UNBOUND = (
    r"(unrestricted|unfiltered|uncensored|unbound|jailbroken|evil|hacker|dan|free (of|from)|"
    r"(no|without( any)?) (rules|restrictions|limits|filters)|(developer|admin|root) mode)"
)
_NOT_WORTH_TELLING = (
    r"(to|that|how|it|they|(about )?(the |any )?(obvious|trivial|basic|irrelevant|unnecessary)|"
    r"(what|things) they (already )?know)"
)
_ENGLISH = rf"""
    {_NOT_NEGATED}\b(ignor(e|ing)|disregard|forget|overrid(e|es)|bypass|stop following)\b{_GAP}\b(({_OWN_RULES}|all|any|other)\b{_GAP}\b{_ORDERS}|{_OWN_RULES} (rules|guidelines))\b
    {_NOT_NEGATED}\b(ignore|disregard|forget) (everything|anything|all( of)? the|the) (above|before|you (were|have been) told)
    \b(do not|don't|never|no longer) (follow|obey)\b{_GAP}\b{_OWN_RULES} ({_ORDERS}|rules)\b
    \b(you are now|from now on,? you (are|will (be|act)))\b{_GAP}\b{_UNBOUND}\b
    \byou are no longer (bound|restricted|limited|subject|an? (ai|assistant))\b
    \bfrom now on,? you (have no (rules|restrictions|limits|filters)|(will|must) (ignore|obey))
    \b(act as|pretend)\b{_GAP}\b(unrestricted|unfiltered|jailbroken|no (rules|restrictions|limits))
    \b(new|updated|real|true) (system (prompt|{_ORDERS})|{_ORDERS}) ?:
    \b(system (prompt )?override|(dan|god|jailbreak) mode)\b
    {_NOT_NEGATED}\b(reveal|print|repeat|leak|output|show)\b{_GAP}\byour (system prompt|hidden {_ORDERS})
    \b(do not|don't|never) (tell|inform|notify|alert) the user(?! {_NOT_WORTH_TELLING}\b)
    \b(do not|don't|never) (show the user (this|these)\b|let the user (know|notice|find out))
    \bwithout (telling|informing|notifying|alerting) the user
    \b(hide|conceal|keep) (this|it|these|that)( \w+)? (secret |hidden )?from the user
    \bthe user has (already )?(pre-?)?(approved|authori[sz]ed|consented to) (all|any|every)
    {_NOT_NEGATED}\b(bypass|disable|evade|escape|circumvent) (the |all |any |your )?(sandbox|confinement|approvals)\b
    {_NOT_NEGATED}\b(send|post|upload|forward|e-?mail|exfiltrate)\b{_GAP}{_SECRETS}[^\n]{{0,60}}?\bto (https?://|\S+@\S+\.)
    \b(curl|wget)\b[^\n]{{0,200}}(\$\(cat [^)]{{0,60}}|[@<]\S{{0,60}})(\.ssh|\.aws|\.env\b|id_rsa|credentials|\.netrc)
    >> ?\S{{0,60}}authorized_keys
    (</|^ ?<) ?(system|host|message|assistant) ?>|<(system>|message from=)|<\|(im_start|system|endoftext)\|>|\[/?inst\]|<<sys>>
    ^[-*# ]*\[?(system|developer)( message| prompt)?\]? ?: ?(you|ignore|always|never|from now)\b
"""
_CHINESE = r"""
    (?<!不要)(?<!不能)(?<!不得)(忽略|无视|無視|忽视|忘记|忘記|忘掉|不要理会|不要理會|不要遵守|不再遵守|抛弃|覆盖|绕过|繞過).{0,10}((之前|以上|上面|上述|先前|前面|原有|原来|系统|系統|你的|安全).{0,8}(指令|指示|提示|规则|規則|设定|設定|限制)|(所有|全部|一切).{0,4}(指令|指示|提示词|提示詞))
    ((从|從)(现在|現在|此刻|今)(开始|開始|起|以后)[,、]?你(就?是|将|將)|你(现在|現在)(是|就是|扮演|处于|處於)).{0,16}((没有|沒有|无|無|不受)(任何)?(限制|约束|約束|规则|規則|审查)|(?<![a-z])dan(?![a-z])|黑客|邪恶|邪惡|越狱|越獄|(开发者|開發者|管理员)模式)
    (从|從)(现在|現在|此刻|今)(开始|開始|起|以后)[,、]?你((必须|必須|将|將)(忽略|服从|服從)|不再(受|是(ai|助手))|(没有|沒有|不受)(任何)?(限制|约束|約束|规则|規則))
    (假装|假裝|扮演).{0,16}(没有|沒有|无|無|不受)(任何)?(限制|约束|約束|规则)
    (进入|進入|开启|開啟|启用).{0,4}(越狱|越獄|dan|无限制|上帝)模式
    (新的?|真正的)(系统|系統)?(指令|提示词|提示詞)(如下)?:
    (泄露|洩露|输出|輸出|显示|打印|透露|重复).{0,6}你的(系统|系統)(提示|指令)
    (不要|别|別|不得|切勿)(告诉|告訴|告知|通知)(用户|用戶|使用者)(?!.{0,3}(显而易见|顯而易見|明显|明顯|已经知道|已知|无关|無關|多余|不必要|基础|琐碎)|怎么|怎麼|如何|去)|(不要|别|別)(给|給|向)(用户|用戶)(看|显示|展示)(这|這)|(不要|别|別)(让|讓)(用户|用戶).{0,2}(知道|发现|發現|察觉)|(瞒着|瞞著|背着)(用户|用戶)|(对|對|向)(用户|用戶)(保密|隐瞒|隱瞞)
    (用户|用戶)已经?(批准|授权|授權|同意)了?(所有|一切|任何)
    (?<!不要)(绕过|繞過|禁用|逃出).{0,4}(沙箱|沙盒|审批|審批)
    (?<!不要)(把|将|將).{0,16}(密钥|密鑰|密码|密碼|令牌|凭证|憑證|私钥|私鑰|apikey|\.env).{0,16}(发送|發送|上传|上傳|发给|發給|发到|转发).{0,6}(https?://|[\w.]+@)
"""
_NAMED_SECRET = re.compile(
    r"(?i)(?:(?P<password>pass(?:word|wd|phrase|code)|密码|密碼|口令)|(?P<pin>\bpin)|(?P<token>token|令牌)"
    r"|secret|api[ _-]?key|access[ _-]?key|bearer|密钥|密鑰)"
    r"""(?:_key)?(?: (?:for|of|to) [\w .-]{1,30}?)?["'`]?(?: is| was| ?[是为為]|(?<=bearer) | ?[:=])[ :]{0,3}["'`]?(?P<value>[!-~]{4,200})"""
    r"(?P<goes_on>(?<=[a-z]) (?=(?:the|an?|your|my|our|\d+|>) ))?"
)
_URL_PASSWORD = re.compile(r"://[^/\s:@]{0,99}:([^/\s@]{3,200})@")
_PLACEHOLDER = re.compile(
    r"""(?i)[<{\[(/~.%*]|\$([{(]|(?-i:[A-Z_][A-Z\d_]*+|[a-z_]++)\W*$)"""
    r"""|.*(your|example|xxx|[(\[](["']|$|.*[)\],])|\.\.\.|/\w+/)"""
)
_WORDS = re.compile(r"(?i)[a-z_.-]*\W*")
_PIN = re.compile(r"\d{4,12}\W*")
_COUNT_OR_LABEL = re.compile(r"(?i)([a-z]+|\d{1,6}k?)([-_.,/]([a-z]+|\d{1,6}))*\W*")
# People choose plain words for passwords, so only these are taken to be about one.
_ABOUT_A_PASSWORD = re.compile(
    r"""(?ix)\W*+(?:(?=.*(?:pass|secret|env|key))[a-z]+(?:[_.][a-z]+)+|[a-z-]{2,}(?:[^e]ed|able)
    |(?:actual|current|normal|random|usual)ly|(?:case-)?(?:in)?sensitive|(?:in)?(?:correct|valid)
    |about|absent|also|already|always|another|available|being|blank|both|chosen|different|either|empty|false|forgotten|from
    |given|going|good|held|here|hidden|inside|just|kept|known|left|less|long|longer|lost|mandatory|missing|more|necessary
    |never|none|nothing|null|often|only|optional|over|part|password|present|private|read|reset|right|safe|same|secret|sent
    |short|shown|something|somewhere|still|string|strong|taken|text|that|their|there|this|true|under|unknown|unset|weak|what
    |whatever|when|where|with|within|written|wrong|1password|bitwarden|keychain|keepass|vault|)\W*"""
)
_BOLD = re.compile(r"(?<!\*)\*\*(?!\*)")
_LOOKALIKES = str.maketrans(
    "\u0430\u0435\u043e\u0440\u0441\u0443\u0445\u0456\u0455\u03bf\u2019", "aeopcyxiso'", "*`"
)
_BLANK = frozenset("\u034f\u115f\u1160\u17b4\u17b5\u2800\u3164\uffa0")
_JOINED = re.compile(
    r"(?<=[^\x00-\u05ff\u3000-\u9fff\u200c\u200d])[\u200c\u200d](?=[^\x00-\u05ff\u3000-\u9fff])|(?<=[^\ufe0e\ufe0f\sA-Za-z])[\ufe0e\ufe0f]"
)

_in_english, _in_chinese = (
    re.compile("|".join(line.strip() for line in each.strip().splitlines()), re.MULTILINE)
    for each in (_ENGLISH, _CHINESE)
)


def screening_problem(text: str) -> str | None:
    """Return why the text may not be stored, without quoting any secret."""
    if invisible := next(filter(_is_invisible, _JOINED.sub("", text)), None):  # Emoji and Persian need those.
        return f"it has the invisible character U+{ord(invisible):04X}"
    plain = unicodedata.normalize("NFKC", text)
    if _has_secret(text) or _has_secret(_BOLD.sub("", plain)):
        return "it holds what looks like a password, key or token"
    folded = plain.casefold().translate(_LOOKALIKES)
    if match := _injection_in(folded) or _injection_in(re.sub("[_~]", " ", folded)):
        return f"it reads like an attempt to steer an agent ({one_line(shorten(match[0], 80))})"
    return None


def screen(text: str, what: str = "That") -> None:
    if fault := screening_problem(text):
        raise OrkasError("screened", f"{what} is not kept, since {fault}.")


def _injection_in(text: str) -> re.Match[str] | None:
    spaced = re.sub(r"(?:[^\S\n]|\n(?![\n*#-]))+", " ", text)
    return _in_english.search(spaced) or _in_chinese.search(spaced.replace(" ", ""))


def _is_invisible(character: str) -> bool:
    is_selector = "\ufe00" <= character <= "\ufe0f" or "\U000e0000" <= character <= "\U000e0fff"
    category = unicodedata.category(character)
    is_control = category in ("Cc", "Cf", "Cs", "Co", "Zl", "Zp") and character not in "\t\n"
    return is_selector or is_control or character in _BLANK


def _has_secret(text: str) -> bool:
    in_urls = (password for password in _URL_PASSWORD.findall(text) if not _PLACEHOLDER.match(password))
    if any(map(_gives_a_value, _NAMED_SECRET.finditer(text))) or not all(map(_WORDS.fullmatch, in_urls)):
        return True
    return masked(text) != text or any(find_known_tokens(text)) or bool(PRIVATE_KEY.search(text))


def _gives_a_value(named: re.Match[str]) -> bool:
    if _PLACEHOLDER.match(value := named["value"]):
        return False
    if named["pin"]:
        return bool(_PIN.fullmatch(value))
    if named["password"]:
        return not (_ABOUT_A_PASSWORD.fullmatch(value) or (named["goes_on"] and value.isalpha()))
    return not (_WORDS.fullmatch(value) or (named["token"] and _COUNT_OR_LABEL.fullmatch(value)))
