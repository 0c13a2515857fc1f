"""Analyses a shell command line into simple commands, their working folders and the paths they name."""

import os
import re
from collections.abc import Sequence
from itertools import takewhile
from pathlib import Path

from harness_server.common.regex import lazy_regex
from harness_server.permissions.shell import parser, programs, queries, wrappers
from harness_server.permissions.shell.operands import PathResolver
from harness_server.permissions.shell.options import split, word_suffix
from harness_server.permissions.shell.parser import Step
from harness_server.permissions.shell.script import UNKNOWN_FOLDER, Part, PathUse, Script
from harness_server.permissions.shell.words import AnalysisError, Word

MAX_DEPTH = 24
MAX_PARTS = 1_000
MAX_WORDS = 20_000
MAX_FOLDERS = 16

# The shell's possible working folders, as passed to `cd` (symlinks are not resolved).
Folders = frozenset[str]

_UNKNOWN_TARGET = Word("-")
# Only under these wrappers does a `cd` affect the commands that follow.
_SAME_SHELL = {"command", "builtin", "time", "eval"}
# A variable that no program reads. Programs read upper-case ones, `npm_*` and `*_proxy`.
_LOCAL_VARIABLE = lazy_regex(r"(?!npm_|\w*_proxy\b)[a-z_][a-z\d_]*\+?=")
# A variable that changes which code the commands after it run.
_LOADER_VARIABLE = lazy_regex(r"(\w*PATH|(DY)?LD_\w+|BASH_\w+|ENV|PS4)\+?=")
# Bash runs a substitution in a subscript if it ever evaluates the text as a number or a variable name.
_CODE_IN_SUBSCRIPT = lazy_regex(r"\w\[(\$\(|`)")


def analyse(text: str, cwd: Path, user_home: Path) -> Script:
    """Works out what a command would run, read and write, without running it. Blocking I/O."""
    analysis = _Analysis(PathResolver(user_home))
    try:
        analysis.script(text, frozenset({str(cwd)}), 0)
    except AnalysisError as error:
        analysis.uncertainties.append(str(error))
    except RecursionError:
        analysis.uncertainties.append("it is nested too deeply")
    return Script(cwd, tuple(analysis.parts), next(iter(analysis.uncertainties), None))


class _Analysis:
    def __init__(self, resolver: PathResolver) -> None:
        self.parts: list[Part] = []
        self.uncertainties: list[str] = []
        self._resolver = resolver
        self._characters_left = 2 * parser.MAX_CHARACTERS
        self._words_left = MAX_WORDS

    def script(self, text: str, folders: Folders, depth: int) -> Folders:
        self._characters_left -= len(text) + 100
        if self._characters_left < 0:
            raise AnalysisError(f"it has over {parser.MAX_CHARACTERS:,} characters, counting its scripts")
        steps, uncertainties = parser.parse(text)
        self.uncertainties += uncertainties
        return self._steps(steps, folders, depth + 1)[0]

    def _steps(self, steps: list[Step], folders: Folders, depth: int) -> tuple[Folders, Folders]:
        """Analyses a list of steps. Returns the possible final working folders, and all those visited."""
        if depth > MAX_DEPTH:
            raise AnalysisError("it is nested too deeply")
        passed = start = seen = chain_start = folders
        failed: Folders = frozenset()
        for at, step in enumerate(steps):
            # The folders of the paths that short-circuit past this step, and so keep their exit status.
            kept_passed = passed if step.separator == "||" else frozenset()
            kept_failed = failed if step.separator in ("&&", "|") else frozenset()
            if step.separator != "|":
                anywhere = passed | failed
                start_after = {"&&": passed, "||": failed, "&": chain_start, "else": seen}
                start = start_after.get(step.separator) or anywhere
                chain_start = chain_start if step.separator in ("&&", "||") else start
            passed, failed = self._step(step, start, depth)
            if "|" in (step.separator, *(following.separator for following in steps[at + 1 : at + 2])):
                passed = failed = start
            elif step.negated:
                passed, failed = failed, passed
            passed, failed = passed | kept_passed, failed | kept_failed
            seen |= passed | failed
            if len(passed | failed) > MAX_FOLDERS:
                raise AnalysisError(f"it may end up in over {MAX_FOLDERS} folders")
            if len(self.parts) > MAX_PARTS:
                raise AnalysisError(f"it has over {MAX_PARTS:,} parts")
        return passed | failed, seen

    def _step(self, step: Step, folders: Folders, depth: int) -> tuple[Folders, Folders]:
        """Analyses one step. Returns the possible working folders after success, and after failure."""
        for script in step.effects.scripts:
            self.script(script, folders, depth)
        self.parts += [Part([(Word(text),)], query=True) for text in step.effects.computed]
        if any(
            _CODE_IN_SUBSCRIPT.search(word.text) for word in (*step.assignments, *step.words) if word.known
        ):
            self.uncertainties.append("a subscript holds a command")
        passed: set[str] = set()
        failed: set[str] = set()
        for folder in sorted(folders):
            self._redirects(step, folder)
            if step.words:
                after = self._command([*step.assignments, *step.words], step.input, folder, depth)
            else:
                self._assign(step.assignments, folder)
                after = frozenset({folder})
            passed |= after
            entered = folder not in after and all(map(_can_enter, after))
            failed |= set() if entered and step.words[0].text == "cd" else {folder, *after}
        if step.group:
            after = self._group(step, folders, depth)
            return after, after
        return frozenset(passed), frozenset(failed)

    def _group(self, step: Step, folders: Folders, depth: int) -> Folders:
        end, seen = self._steps(step.body, folders, depth + 1)
        if step.group == "subshell" or (step.group == "loop" and end == folders):
            return folders
        if step.group in ("loop", "function") and seen != folders:
            # Each further iteration or call starts in a different folder.
            self.parts.append(Part([(Word("cd"), Word("...", known=False))], query=True))
        return end if step.group == "braces" else seen

    def _assign(self, assignments: list[Word], folder: str) -> None:
        for word in assignments:
            harmless = bool(_LOCAL_VARIABLE.match(word.text)) or wrappers.is_cosmetic(word)
            part = Part([(word,)], read_only=harmless, query=not _LOADER_VARIABLE.match(word.text))
            self.parts.append(part)
            part.uses += self._resolver.uses([_assigned_value(word)], folder, guess=True)

    def _redirects(self, step: Step, folder: str) -> None:
        for operator, target in step.redirects:
            if operator.endswith("&") and re.fullmatch(r"\d+-?|-", target.text):
                continue
            part = Part([(Word(operator), target)], read_only=target.known, unknown_path=not target.known)
            part.query = ">" not in operator
            self.parts.append(part)
            named = Word("./-") if target.text == "-" else target
            part.uses += self._resolver.uses([named], folder, writes=">" in operator, redirect=True)

    def _command(self, words: list[Word], stdin: Word | None, folder: str, depth: int) -> Folders:
        """Analyses a simple command, unwrapping `env`, `sudo` and the like. Returns the folders after it."""
        part, unmoved = Part([], equivalent_layers=0), frozenset({folder})
        self.parts.append(part)
        transparent = same_shell = True
        # Like `transparent`, except that it passes `IFS=`, and a program that is named by its path.
        plain = True
        while True:
            self._words_left -= len(words)
            if self._words_left < 0 or depth + len(part.layers) > MAX_DEPTH:
                part.layers.append(tuple(words))
                raise AnalysisError(f"it has over {MAX_WORDS:,} words, or {MAX_DEPTH} levels")
            part.layers.append(tuple(words))
            part.equivalent_layers += transparent
            count = len(list(takewhile(wrappers.is_assignment, words)))
            if count == len(words):
                return unmoved
            if count:
                transparent &= all(map(wrappers.is_cosmetic, words[:count]))
                plain &= all(wrappers.is_cosmetic(each) or each.text[:4] == "IFS=" for each in words[:count])
                part.uses += self._resolver.uses(map(_assigned_value, words[:count]), folder, guess=True)
                words = words[count:]
                continue
            program, name = words[0], programs.base_name(words[0].text)
            if program.splits or program.pattern or (not program.known and re.search(r"[$`{})]", name)):
                self.uncertainties.append("a program's name is known only when it runs")
            transparent &= programs.is_standard(program.text)
            if not (wrapped := wrappers.unwrap(name, words[1:], stdin)):
                break
            self.uncertainties += filter(None, [wrapped.uncertainty])
            transparent &= wrapped.transparent and all(word.known for word in wrapped.folders)
            plain &= wrapped.transparent and programs.is_standard(program.text)
            same_shell &= name in _SAME_SHELL
            part.uses += self._resolver.uses(wrapped.possible_paths, folder, guess=True)
            for word in wrapped.folders:
                part.uses += (entered := list(self._resolver.uses([word], folder)))
                folder = str(entered[0].path) if entered else folder
            if wrapped.script:
                part.read_only, part.query = transparent, plain
                if not wrapped.script.known:
                    self.uncertainties.append("a script's text is known only when it runs")
                after = self.script(wrapped.script.text, frozenset({folder}), depth)
                return after if same_shell else unmoved
            if not (words := wrapped.words):
                return unmoved
        if name in ("cd", "pushd", "popd"):
            after = self._change_folder(part, words, folder)
            part.read_only &= transparent
            part.query = plain
            return after if same_shell and program.text == name else unmoved
        self._program(part, words, folder, depth)
        part.read_only &= transparent
        part.query &= plain
        return unmoved

    def _change_folder(self, part: Part, words: Sequence[Word], folder: str) -> Folders:
        found = split(words[1:])
        target = found.operands[0] if found.operands else Word("~", home=True)
        if found.options or (
            words[0].text != "cd" and not re.match(r"[^+]", target.text if found.operands else "")
        ):
            target = _UNKNOWN_TARGET
        after = self._resolver.enter(folder, target)
        part.read_only = UNKNOWN_FOLDER not in after
        part.uses += self._resolver.uses(found.operands[:1] if not part.read_only else [], folder)
        part.uses.append(PathUse(self._resolver.real(after)))
        return frozenset({after})

    def _program(self, part: Part, words: Sequence[Word], folder: str, depth: int) -> None:
        name, uses = programs.base_name(words[0].text), self._resolver.uses
        # A glob can match a file that is named like an option, so options are checked after expansion.
        matches = [(match, word) for word in words[1:] for match in self._resolver.expand(word, folder)]
        arguments = [match for match, _ in matches]
        effects = programs.effects_of(name, arguments)
        part.read_only, part.unknown_path = effects.read_only, effects.unknown_path
        part.query = queries.is_query(name, arguments, programs.is_standard(words[0].text))
        part.destructive = programs.is_destructive(name, arguments)
        written = {match.text: word.text for match, word in matches}
        for use in (
            *uses(effects.writes, folder, writes=True),
            *uses(effects.reads, folder),
            *uses(effects.possible_paths, folder, guess=True),
        ):
            argument = use.argument and written.get(use.argument, use.argument)
            part.uses.append(PathUse(use.path, use.writes, argument=argument))
        bases = [use.path for use in uses(effects.searches, folder)]
        # An operand that does not exist may be an option's value, so the working folder is searched.
        if effects.read_only and bases and not any(map(os.path.lexists, bases)):
            bases.append(self._resolver.real(folder))
        bases += [self._resolver.repository(folder)] if effects.searches_repository else []
        part.searches = [base for base in bases if not os.path.isfile(base)]
        for inner in filter(None, effects.runs):
            self._command(inner, None, folder, depth + 1)
            # The files that the inner command receives are under the outer command's folders.
            if self.parts[-1].unknown_path:
                self.parts[-1].searches += [use.path for use in uses(effects.reads or [Word(".")], folder)]


def _can_enter(folder: str) -> bool:
    """Whether `cd` would succeed. An unknown folder counts, or `cd $x; cd ..` would seem to escape."""
    return UNKNOWN_FOLDER in folder or os.access(os.path.join(folder, "."), os.X_OK)


def _assigned_value(assignment: Word) -> Word:
    return word_suffix(assignment, assignment.text.partition("=")[2])
