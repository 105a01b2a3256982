"""What columns are called, in English and the other common European languages.

A tuple lists whole headers, for `Table.find`. A pattern matches whole words of a header, without their accents.
"""

import re
import unicodedata
from functools import lru_cache

DATE_NAMES = ("date", "target_end_date", "week_ending", "week_ending_date", "week_end", "time_value", "ds")
RELEASE_NAMES = ("as_of", "release_date", "issue", "release")
TARGET_NAMES = ("target", "signal", "variable")
VALUE_NAMES = ("observation", "value", "target_value")
REGION_IDS = ("region", "location", "fips", "cfips", "geo_value", "unique_id")
STATIC_NAMES = {
    "population": r"population|pop(ulation|data)?\d*|bevölkerung|einwohner|popolazione|poblaci[oó]n|popula[cç][aã]o",
    "lat": "lat|latitude",
    "lon": "lon|long|longitude",
}

DATE = r"date|\w*datum|data|fecha|dato|dia|day|jour|tag|giorno|дата"
YEAR = r"(epi|mmwr|iso)?(year|yr)|\w*jahr|annee|ann?o|jaar|rok|год"
MONTH = r"(year)?month|\w*monat|mois|mese?|maand|miesiac|месяц"
WEEK = r"(epi|mmwr|iso|year)?(week|wk)(ofyear|num|number|no)?|\w*woche|kw|semaine|settimana|semana|vecka|uge|uke|неделя"
DAY_OF_MONTH = r"day|tag|jour|giorno|dia|dag|день"
START = r"\w*start\w*|begin\w*|week of$|commenc\w*|from|ini|inicio|inizio|debut|anfang|wochenbeginn"
END = r"end|ending|ended|\w*enddate|weekend\w*|to|fin|fim|fine|ende|wochenende"
REPORTED = r"report\w*|notifi\w*|received|publi\w*|entered|melde\w*|declara\w*|segnalazione"

PLACES = (
    r"country|countries|nation|land|pays|pais|paese|nazione|страна",
    r"state|provinc(e|ia|ie)|jurisdiction|bundesland|[ck]anton|ccaa|comunidad|estado|uf|wojewodztwo|kraj|lan|fylke",
    r"(sub)?region|regi(one|o|ao)|reg|location|territory|entity|place|geo|geography|area|регион|область",
    r"county|admin|district|city|municipality|borough|fips|zip|(land)?kreis|bezirk|gemeinde|stadt|ort|dep"
    r"|depart[ae]mento?|comm?une|ville|municipio|distrito|concelho|ciudad|gemeente|kommune?|powiat|okres|megye|город",
)
"""Widest first."""
AGE = r"age(group|grp|band)?|alter\w*|edad|eta|idade|leeftijd\w*|wiek|возраст"
PERSON = rf"{AGE}|sexe?|sexo|sesso|gender|geschlecht|geslacht"
UNLIKE = r"indi[ck]at\w+|metric|measure|pathogen|virus|disease"
PARTS = rf"{PERSON}|race|ethnicity|subtype|variant"
"""Groups that add up, where those that are `UNLIKE` do not."""
GROUP = rf"{PARTS}|{UNLIKE}|type|category"
CODE = r"u?id|codes?|cod|codice|codigo|kod|ags|nuts|ibge|istat|insee|\w*schlussel|\w*fips"

ARRIVALS = r"admissions?|adm|admitted|visits?|discharge\w*|deaths?"
EVENTS = (
    rf"{ARRIVALS}|cases?|confirmed|fatalities|infections?|notifications|recover\w+|tests?|excess"
    r"|\w*falle?|fallzahl|cas|casos|casi"
)
NUMBER = r"counts?|n|num|number|\w*zahl|anzahl\w*|nb|nombre|aantal|liczba|quantity|qty|freq"
COUNT = rf"{NUMBER}|{EVENTS}|value|observation|patients|people"
MEASURE = (
    rf"{COUNT}|new|cum|active|tested|positiv\w*|negativ\w*|hosp\w*|icu|beds?|patients?|dead|died"
    r"|rates?|percent\w*|pct|in[cz]iden\w*|vaccin\w*|doses?|\w*infe[ck]t\w*|\w*storben\w*|genesen\w*|deces|decessi"
    r"|deceduti|guariti|ricover\w+|tamponi|muertes|fallecidos|obitos|confirm\w+|flu|influenza|w?ili|s?ari|covid|rsv"
    r"|measles|mumps|pertussis|dengue|malaria|cholera|\w*pox|\w*virus|temp|temperature|humidity|rain\w*|mobility"
)
PERCENT = r"%|pct\w*|perc|percent\w*|cent|prozent|pourcentage|porcentaje"
FRACTION = rf"{PERCENT}|prop|proportion|share|fraction|frac|anteil"
SHARE = rf"{FRACTION}|ratio|positivity|w?ilipct|taux"
COMPARISON = r"change|growth|increase|baseline|index|per(?! cent)"  # these percentages may pass 100
RATE = (
    r"rates?|tasa|taxa|concentration|copies|density|prevalence|\w*inzidenz|100 ?(k|000)|inc 100|/ m?l"
    r"|per (\d+|capita|mill\w*|thousand|hundred|m?l|lit\w+|g|gram|person|head|inhabitant|pop\w*)"
)
AVERAGE = r"avg|average|mean|rolling|moving|smooth\w*|ma|mittel\w*|moyenne|promedio"
WINDOW = r"rolling|moving|(7|14|28|seven) (d|days?|tage?|jours|dias)|(last|past) week"
CUMULATIVE = r"cum|a?c?[ck]umul\w*|ytd|ever"
NEW = r"new|inc|incident|incidence|increase|nuovi|nuevos|novos|neue?|nouveaux|nouvelles|nieuwe"
SAYS_NEW = rf"({NEW})(?=[\d %/]*$)|({NEW}|daily|day|weekly|monthly) ?({MEASURE})|\w*newadm\w*|neu(infek|erkrank)\w*"
"""True of `deathIncrease` and `Day-Deaths`, but not of `New York` or `cases_by_day`."""
LEVEL = (
    r"beds?|betten|lits|camas|leitos|occup\w*|ocup\w*|belegt\w*|census|current\w*|attual\w*|a[ck]tiv[eo]\w*|actifs"
    r"|ativos|inpatients?|aktuell\w*|actuel\w*"
)
PATIENTS = r"hosp|hospital|hospitali\w+|patient\w*|icu|ventilat\w*|ricoverati|ospedal\w+|intensiv\w*|isola\w+"
"""People who may be counted when they arrive, or for as long as they stay."""
SIGNED = r"excess|change|anomaly|net|difference|growth|balance|temp|temperature"
WEATHER = (
    r"temp|temperatur\w*|t(min|max|avg|mean)|rain\w*|precip\w*|prcp|h?umid\w*|humedad|wind\w*|dew\w*|ndvi|chuva|lluvia"
    r"|niederschlag|pluie|sunshine|mobility"
)
REPORTERS = r"providers?|reporting|\w*hosprep|sentinels?|facilities|practices|sites|labs|coverage"
DENOMINATOR = r"(total|all)(patients|visits|consultations|specimens)|denominator"
BOUND = r"ci|[lu]c[il]|bound|limit|low|lower|upper|lo|hi|lwr|upr|up"
NOTES = r"(foot)?notes?|comments?|remarks?|source"

CASE_ID = r"(case|caso|patient|person|notification|record|fall)(id|no|nr|num|number|ref)|id(case|caso)?|case|epid|mrn"

_NOT_NUMBERS = r"(?i)(.*[_ -]|forecast|u)?id|index|#|row|no\.?|weight|issue|lag|days|weekday|day.?of.?week|code\d?"


@lru_cache(maxsize=4096)
def _spaced(header: str) -> str:
    """Its words, numbers, percent signs and slashes."""
    plain = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", header))
    return " ".join(re.findall(r"[^\W\d_]+|\d+|[%/]", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", plain).lower()))


def words_of(header: str) -> list[str]:
    """
    >>> words_of("ConfirmedCases_7d"), words_of("Año")
    (['confirmed', 'cases', 'd'], ['ano'])
    """
    return [word for word in _spaced(header).split() if word.isalpha()]


@lru_cache(maxsize=4096)
def simplified(name: object) -> str:
    """A header without its case, spaces and punctuation: `Province/State` is `provincestate`."""
    return re.sub(r"[\W_]+", "", str(name).lower())


def says(header: str, *patterns: str) -> bool:
    """
    >>> says("Código_Región", CODE), says("% ILI", SHARE), says("Casey", COUNT)
    (True, True, False)
    """
    return any(re.search(rf"(?<!\S)(?:{pattern})(?!\S)", _spaced(header)) for pattern in patterns)


def is_only(header: str, pattern: str) -> bool:
    """Whether the header's words, run together, are the pattern."""
    return bool(re.fullmatch(pattern, "".join(words_of(header))))


def static_name(header: str) -> str | None:
    """What a column is called among the facts about regions, if it is one of them."""
    return next((name for name, form in STATIC_NAMES.items() if re.fullmatch(form, simplified(header))), None)


def names_a_key(header: str) -> bool:
    """Whether numbers under this header are ids, codes or parts of a date, and so measure nothing."""
    is_id = simplified(header) in map(simplified, REGION_IDS) or says(header, CODE)
    is_period = is_only(header, f"{YEAR}|{MONTH}|{WEEK}|{DAY_OF_MONTH}") and not re.search(r"\d", header)
    return is_id or is_period or bool(re.fullmatch(_NOT_NUMBERS, header))
