// The page of one source, table, view or sink.

import { reportOf, runAll } from "./api.js";
import { h, patch } from "./dom.js";
import { openInEditor } from "./editor.js";
import { capital, followsLog, kindOf, nameOf } from "./format.js";
import { resultGrid } from "./grid.js";
import { healthOf, sourceOf } from "./health.js";
import { layouter } from "./layout.js";
import { plan } from "./plan.js";
import * as sections from "./sections.js";
import { qualified, readDetails, readErrors, readPipeline } from "./tables.js";
import { badge, callout, card, empty, failure, icon, pill, setTitle, trouble } from "./widgets.js";

/** @import { Report, Table } from "./api.js" */
/** @import { Child } from "./dom.js" */
/** @import { Details, ErrorRow, Item, Pipeline } from "./tables.js" */
/** @import { Page } from "./widgets.js" */

const SAMPLE_ROWS = 10;

/** @implements {Page} */
export class ObjectPage {
  element = h("div", { class: "stack" });
  #id;
  #closing = new AbortController();
  #layOut = layouter();
  /** @type {{item: Item, pipeline: Pipeline, details: Details, errors: ErrorRow[]} | undefined} */
  #known;
  /** @type {Table | Report | "loading" | undefined} */
  #sample;
  /** @type {() => Child} What came of the last button. */
  #outcome = () => null;
  #isActing = false;
  /** Counts the refreshes, so that a slow one cannot replace a later one's answer. */
  #latest = 0;

  /** @param {number} id */
  constructor(id) {
    this.#id = id;
  }

  async refresh() {
    const turn = ++this.#latest;
    const pipeline = await readPipeline();
    const item = pipeline.items.find(({ id }) => id === this.#id);
    if (!item) return this.#showMissing();
    const details = await readDetails(item);
    const errors =
      item.errors === this.#known?.item.errors ? this.#known.errors : await readErrors(item);
    if (turn !== this.#latest || !this.element.isConnected) return;
    this.#known = { item, pipeline, details, errors };
    // A SELECT on a source reads the other system, so that waits to be asked for.
    if (!this.#sample && hasRows(item) && item.kind !== "source") void this.#readSample(item);
    this.#draw();
  }

  resize() {
    this.#draw();
  }

  close() {
    this.#closing.abort();
  }

  #showMissing() {
    this.#known = undefined;
    setTitle("Not found");
    const back = h("a", { href: "#/" }, "Back to the pipeline");
    patch(
      this.element,
      h(
        "section",
        { class: "card" },
        empty(
          "There is no such object",
          "It may have been dropped, or you may not be allowed to read it.",
          back,
        ),
      ),
    );
  }

  #draw() {
    if (!this.#known || !this.element.isConnected) return;
    const { item, pipeline, details, errors } = this.#known;
    const health = healthOf(item);
    setTitle(nameOf(item));
    // A backfill that is under way has its own card.
    const isNews = health.headline && (health.tone !== "busy" || !item.job || item.job.waiting_for);
    const isConnector = item.connector !== null;
    const errorRows = (isConnector || item.errors > 0) && sections.errors(item, errors);
    const diagram =
      details.operators.length > 0 &&
      plan(details.operators, this.#layOut, this.element.parentElement?.clientWidth ?? 0);
    const planned = diagram && card("Streaming plan", "Totals since start-up", diagram);
    patch(
      this.element,
      h(
        "div",
        { class: "heading" },
        badge(item),
        h(
          "div",
          { class: "titles" },
          h("h1", {}, nameOf(item)),
          h("span", { class: "muted" }, kindOf(item)),
        ),
        h("span", { role: "status" }, pill(health)),
        h("div", { class: "actions end" }, this.#buttons(item, pipeline)),
      ),
      h("div", { class: "stack", "aria-live": "polite", "data-key": "outcome" }, this.#outcome()),
      isNews && h("div", { "data-key": "trouble" }, trouble(health)),
      sections.backfill(item),
      sections.neighbours(item, pipeline),
      sections.totals(item),
      sections.charts(item, pipeline, details.samples),
      sections.isSource(item) && sections.partitions(details.partitions),
      errorRows,
      sections.definition(details),
      isReadable(item) && this.#sampleCard(item),
      planned,
    );
  }

  /**
   * @param {Item} item
   * @param {Pipeline} pipeline
   * @returns {Child}
   */
  #buttons(item, pipeline) {
    const subject = `${item.kind.toUpperCase()} ${qualified(item)}`;
    const isBarred = this.#isActing || !item.owned;
    /** @type {(label: string, sign: string, sql: string) => Child} */
    const button = (label, sign, sql) => {
      const title = item.owned ? sql : "Only its owner may do this";
      const onclick = () => isBarred || void this.#act(sql);
      return h("button", { "aria-disabled": String(isBarred), title, onclick }, icon(sign), label);
    };
    const query = () => openInEditor(`SELECT * FROM ${qualified(item)} LIMIT 100;`);
    // A table FROM a source is paused and resumed with that, unless it has stopped by itself.
    const source = sourceOf(item, pipeline);
    const isOwn = !source || (item.status === "failed" && source.status !== "failed");
    return [
      ![null, "table"].includes(item.connector) && [
        button("Validate", "check", `VALIDATE ${subject}`),
        isOwn &&
          (["paused", "failed"].includes(item.status)
            ? button("Resume", "play", `ALTER ${subject} RESUME`)
            : button("Pause", "pause", `ALTER ${subject} PAUSE`)),
      ],
      isReadable(item) && h("button", { onclick: query }, icon("code"), "Query"),
    ];
  }

  /** @param {string} sql */
  async #act(sql) {
    this.#isActing = true;
    this.#outcome = () =>
      sql.startsWith("VALIDATE") && callout("busy", "Checking, over a new connection…");
    this.#draw();
    try {
      const { results, notices } = await runAll(sql, { signal: this.#closing.signal });
      this.#outcome = () => [
        passed(results[0]),
        notices.map((text) => callout("busy", capital(text))),
      ];
    } catch (error) {
      this.#outcome = () => failure(reportOf(error));
    }
    // If this fails, so will the next refresh, which says so.
    await this.refresh().catch(() => {});
    this.#isActing = false;
    this.#draw();
  }

  /** @param {Item} item */
  async #readSample(item) {
    this.#sample ??= "loading";
    this.#draw();
    const sql = `SELECT * FROM ${qualified(item)} LIMIT ${SAMPLE_ROWS}`;
    const answered = runAll(sql, { watch: true, signal: this.#closing.signal });
    this.#sample = await answered.then(({ results }) => results[0], reportOf);
    this.#draw();
  }

  /**
   * @param {Item} item
   * @returns {Child}
   */
  #sampleCard(item) {
    const [title, sample] = ["Sample rows", this.#sample];
    if (!hasRows(item)) {
      return card(
        title,
        null,
        empty(
          "It cannot be read now",
          item.status === "failed"
            ? "It has failed."
            : "Its rows appear when the backfill is done.",
        ),
      );
    }
    const button = h(
      "button",
      { onclick: () => this.#readSample(item) },
      sample ? "Read again" : "Read some",
    );
    if (!sample)
      return card(
        title,
        button,
        empty(
          "A source stores no rows",
          "A sample is read from the other system when you ask for one.",
        ),
      );
    if (sample === "loading") return card(title, button, empty("Reading…", null));
    if ("message" in sample)
      return card(title, button, h("div", { class: "body" }, failure(sample)));
    return card(
      title,
      button,
      sample.rows.length
        ? resultGrid(title, sample)
        : empty("No rows yet", "Read again once some have arrived."),
    );
  }
}

/**
 * @param {Item} item
 * @returns {boolean}
 */
function isReadable(item) {
  return item.kind === "source"
    ? !followsLog(item)
    : !["sink", "index", "subscription"].includes(item.kind);
}

/**
 * @param {Item} item
 * @returns {boolean}
 */
function hasRows(item) {
  return isReadable(item) && (item.kind !== "materialized view" || item.status === "running");
}

/**
 * @param {Table} result That of VALIDATE has a row for each stage.
 * @returns {Child}
 */
function passed({ columns, rows }) {
  const stages = rows.map(([stage, result]) => [
    h("dt", {}, capital(stage ?? "")),
    h("dd", {}, result),
  ]);
  return (
    columns &&
    callout("good", h("strong", {}, "Every check passed"), h("dl", { class: "stages" }, stages))
  );
}
