"""Generates small random scenarios from the templates of features.ini. A seed always gives the same scenario."""
import configparser
import itertools
import math
import random
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

Feature = configparser.SectionProxy
Script = tuple[str, ...]  # Any element can be removed without causing a syntax error.

ISOLATION_LEVELS = ["READ COMMITTED", "REPEATABLE READ", "SERIALIZABLE"]
PLACEHOLDERS = {
    "new": "{4|4|4|5}",
    "any": "{{key}|{key}|{new}}",
    "lock": "FOR {UPDATE|UPDATE|NO KEY UPDATE|SHARE|KEY SHARE}",
}
KEY_DISTRIBUTIONS = ["{1|1|1|2}", "{1|1|1|2|2|3}"]
INNERMOST_CHOICE = re.compile(r"\{([^{}]*)\}")
META_COMMAND = re.compile(r" ?(\\if :\w+|\\else|\\endif) ?")
FUNCTION_BODY = re.compile(r"\$\$.*?\$\$")
TRANSACTION_ENDS = ("COMMIT;", "ROLLBACK;")

THREE_ACTOR_PROBABILITY = 0.1
MAX_SAMPLING_ATTEMPTS = 500
MAX_STEPS_OF_MANY_ACTORS = 12
# The minimum of max_orders, which limits interleavings, by actor count. They admit actors of 3 and 3 steps,
# of 2 and 5 steps, and of 2, 2 and 2 steps.
MIN_ORDER_LIMITS = {2: 21, 3: 90}


@dataclass(frozen=True)
class Scenario:
    name: str
    setup: Script
    actors: tuple[Script, ...]
    features: tuple[str, ...] = ()  # those that supplied a step

    def format_text(self) -> str:
        lines = list(self.setup)
        for name, script in zip("abcd", self.actors):
            lines += ["", f"-- @actor {name}", *script]
        return "".join(f"{line}\n" for line in lines)

    def list_tags(self) -> list[str]:
        """Returns the features, the isolation levels and the actor count, by which results are grouped."""
        text = self.format_text()
        levels = [level.lower() for level in ISOLATION_LEVELS if f"LEVEL {level}" in text]
        return [*self.features, *(f"({tag})" for tag in [*levels, f"{len(self.actors)} actors"])]

    def iterate_reductions(self) -> Iterator["Scenario"]:
        """Yields each scenario that lacks one actor, transaction, step or setup statement of this one."""
        if len(self.actors) > 2:
            for index in range(len(self.actors)):
                yield replace(self, actors=self.actors[:index] + self.actors[index + 1:])
        for index, script in enumerate(self.actors):
            for reduced in filter(None, iterate_script_reductions(script)):
                yield replace(self, actors=(*self.actors[:index], reduced, *self.actors[index + 1:]))
        for index in reversed(range(len(self.setup))):
            yield replace(self, setup=self.setup[:index] + self.setup[index + 1:])


def iterate_script_reductions(script: Script) -> Iterator[Script]:
    for index, step in enumerate(script):
        if re.fullmatch(r"BEGIN[^;]*;", step):
            end = next(end for end in range(index, len(script)) if script[end] in TRANSACTION_ENDS)
            yield script[:index] + script[end + 1:]
            yield script[:index] + script[index + 1:end] + script[end + 1:]
        elif step not in TRANSACTION_ENDS:
            yield script[:index] + script[index + 1:]


def read_features(server_version: int) -> dict[str, Feature]:
    """Returns the sections of features.ini that the major version `server_version` supports."""
    parser = configparser.ConfigParser(interpolation=None)
    parser.read_string(Path(__file__).with_name("features.ini").read_text())
    return {name: parser[name] for name in parser.sections() if parser[name].getint("version", 0) <= server_version}


def get_templates(feature: Feature, key: str) -> list[str]:
    return feature.get(key, "").strip().splitlines()


def are_compatible(features: list[Feature]) -> bool:
    table_count = sum("table" in feature for feature in features)
    return table_count + any("needs_base_table" in feature for feature in features) <= 1


def count_steps(script: Script) -> int:
    """Returns an upper bound of the script's steps. BEGIN counts as 0, and an autocommit statement as 2."""
    step_count = 0
    is_in_block = False
    for text in script:
        statement_count = len(re.findall(r";|\\gset", FUNCTION_BODY.sub("", text)))
        if text.startswith("BEGIN"):
            step_count += statement_count - 1
            is_in_block = statement_count == 1
        else:
            step_count += statement_count + (not is_in_block)
            is_in_block = is_in_block and text not in TRANSACTION_ENDS
    return step_count


def count_orders(actors: tuple[Script, ...]) -> int:
    """Returns the number of interleavings of the actors' steps, if no step waits or pauses."""
    step_counts = list(map(count_steps, actors))
    return math.factorial(sum(step_counts)) // math.prod(map(math.factorial, step_counts))


class ScenarioBuilder:
    """Expands the templates of one scenario. `features[0]` is the main feature, which supplies most steps."""

    def __init__(self, rng: random.Random, base: Feature, features: list[Feature]) -> None:
        self.rng = rng
        self.base = base
        self.features = features
        self.isolation_levels = rng.choices([*([level] for level in ISOLATION_LEVELS), ISOLATION_LEVELS],
                                            weights=[3, 1, 1, 2])[0]
        self.placeholders = {**PLACEHOLDERS, "key": rng.choice(KEY_DISTRIBUTIONS)}
        self.literal_values = itertools.cycle(range(1, 30))
        self.name_numbers = itertools.count(1)
        self.used_features: set[str] = set()  # those that supplied a step of the latest actors

    def expand_choice(self, match: re.Match[str]) -> str:
        if match[1] == "value":
            return ":seen" if self.rng.random() < 0.1 else str(next(self.literal_values))
        return self.placeholders.get(match[1]) or self.rng.choice(match[1].split("|"))

    def expand_template(self, template: str) -> str:
        while "{" in template:
            template = INNERMOST_CHOICE.sub(self.expand_choice, template)
        return template

    def choose_template(self, context: str, is_nested: bool = False) -> str:
        """`context` is "inside" or "outside" a transaction block."""
        feature = self.rng.choice([self.base, *self.features, self.features[0], self.features[0]])
        templates = [template for template in get_templates(feature, "steps") + get_templates(feature, context)
                     if not (is_nested and "{step}" in template)]
        if templates:
            self.used_features.add(feature.name)
        template = self.rng.choice(templates or get_templates(self.base, "steps"))
        template = template.replace("{name}", f"name_{next(self.name_numbers)}")
        return re.sub(r"\{step\}", lambda _: self.choose_template(context, is_nested=True), template)

    def build_step(self, context: str) -> str:
        text = META_COMMAND.sub(r"\n\1\n", self.expand_template(self.choose_template(context)))
        return re.sub(r"\n+", "\n", text.replace("\\gset ", "\\gset\n")).strip()

    def build_setup(self) -> Script:
        table_feature = next(feature for feature in [*self.features, self.base] if "table" in feature)
        templates = get_templates(table_feature, "table")
        for key in "setup", "directive":
            templates += [line for feature in [self.base, *self.features] for line in get_templates(feature, key)]
        return tuple(map(self.expand_template, templates))

    def build_script(self) -> Script:
        script = []
        for _ in range(self.rng.choice([1, 1, 1, 2])):
            if self.rng.random() < 0.25:
                script.append(self.build_step("outside"))
            else:
                script.append(f"BEGIN ISOLATION LEVEL {self.rng.choice(self.isolation_levels)};")
                script += [self.build_step("inside") for _ in range(self.rng.choice([1, 2, 2, 2, 3, 3]))]
                script.append("ROLLBACK;" if self.rng.random() < 0.1 else "COMMIT;")
        return tuple(script)

    def build_many_actors(self) -> tuple[Script, ...]:
        while True:
            scripts = [self.build_script() for _ in range(self.rng.choice([1, 2, 2, 3]))]
            actors = tuple(scripts[index % len(scripts)] for index in range(self.rng.choice([3, 3, 4])))
            if sum(map(count_steps, actors)) <= MAX_STEPS_OF_MANY_ACTORS:
                return actors

    def build_actors(self, max_orders: int) -> tuple[Script, ...]:
        """Samples actors until they fit `max_orders` and use the main feature."""
        main_feature = self.features[0]
        cost = max(feature.getint("cost", 1) for feature in self.features)
        while True:
            actor_count = main_feature.getint("actors", 3 if self.rng.random() < THREE_ACTOR_PROBABILITY else 2)
            order_limit = max(max_orders // cost, MIN_ORDER_LIMITS[actor_count])
            # A feature with only long templates never fits three actors, so the count is eventually resampled.
            for _ in range(MAX_SAMPLING_ATTEMPTS):
                self.used_features.clear()
                actors = tuple(self.build_script() for _ in range(actor_count))
                if order_limit // 20 <= count_orders(actors) <= order_limit and main_feature.name in self.used_features:
                    return actors


def generate_scenario(seed: int, available_features: dict[str, Feature], max_orders: int | None) -> Scenario:
    """Consecutive seeds cycle through the main features. `max_orders` bounds count_orders(), down to a minimum.

    Without that bound there are three or four actors, of which some may have the same script.
    """
    rng = random.Random(seed)
    candidates = [feature for name, feature in available_features.items() if name != "base"]
    features = [candidates[seed % len(candidates)]]
    for other in rng.sample(candidates, min(rng.choice([0, 0, 1, 1, 2]), len(candidates))):
        if other.name != features[0].name and are_compatible([*features, other]):
            features.append(other)
    builder = ScenarioBuilder(rng, available_features["base"], features)
    setup = builder.build_setup()
    actors = builder.build_actors(max_orders) if max_orders else builder.build_many_actors()
    names = tuple(feature.name for feature in features if feature.name in builder.used_features)
    return Scenario("-".join([str(seed), *names]), setup, actors, names)
