// A dump as its pages see it, whether the daemon answers for it or a one-file report does.

import { addressOf } from "../base/address.js";
import { whenAnswered } from "../parts/layout.js";

const classNames = new WeakMap(); // by analysis
// As in model/class_names.py.
const PYTHON_CONTAINER =
  /^((?:class )?(?:builtins\.\w+|collections\.deque|ddms\.NativeBuffer))\[]$/;

export class Dump {
  /** Its pages lie under `path`, and `which` picks one of a file's several dumps.
   *
   * `ask(question)` gives a request whose value is a job's answer, and `doing()` says what it is
   * waiting for.
   */
  constructor({ path, which = 0, isProfile, isFile = false, ask, doing }) {
    Object.assign(this, { path, which, isProfile, isFile, ask, doing });
  }

  get analysis() {
    return this.ask({ question: "analyze", tree: this.isProfile });
  }

  /** `view(value, answer)`, once the request has been answered. */
  show(request, view) {
    return whenAnswered(request, (answer) => view(answer.value, answer), this.doing);
  }

  address(rest = [], options = {}) {
    return addressOf([...this.path, ...rest], { ...options, which: this.which });
  }

  objectAddress(id) {
    return this.address(["object", id]);
  }

  /** For a profile, that of a function. */
  classAddress(name) {
    return this.address(["class"], { name });
  }

  branchAddress({ id, levels }) {
    return this.address(["dominators"], id === "0x0" ? {} : { at: id, levels });
  }

  /** Return what to call a class or a part: `builtins.list` for `builtins.list[]`. */
  titleOf(name, titles = this.analysis.value?.value.part_titles ?? {}) {
    return Object.hasOwn(titles, name) ? titles[name] : name.replace(PYTHON_CONTAINER, "$1");
  }

  /** The class that has objects of its own and that a label stands for, if there is one. */
  classOf(label) {
    const analysis = this.analysis.value?.value;
    if (!analysis) return null;
    if (!classNames.has(analysis)) {
      const used = analysis.classes.filter(({ instances }) => instances);
      classNames.set(analysis, new Set(used.map(({ name }) => name)));
    }
    return [label, label.replace(/^class /, "")].find((name) => classNames.get(analysis).has(name));
  }
}
