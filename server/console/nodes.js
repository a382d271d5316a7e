// The nodes of a cluster: what each holds, and which are missing.

import { h, patch } from "./dom.js";
import { bytes, capital, counted, exact, moment } from "./format.js";
import { grid } from "./grid.js";
import { readNodes } from "./tables.js";
import { card, pill, setTitle, trouble } from "./widgets.js";

/** @import { Child } from "./dom.js" */
/** @import { Health } from "./health.js" */
/** @import { ClusterNode } from "./tables.js" */
/** @import { Page } from "./widgets.js" */

/** @type {Record<string, Omit<Health, "word">>} */
const STATUSES = {
  running: { tone: "good" },
  joining: { tone: "busy" },
  moving: {
    tone: "busy",
    headline: "Moving buckets",
    explanation: "Views can be neither read nor written until that is done.",
  },
  spare: {
    tone: "quiet",
    headline: "Holds no buckets",
    explanation: "It can be dropped from --cluster.",
  },
  stalled: {
    tone: "bad",
    headline: "Its disk does not answer",
    explanation: "Every write waits until it does.",
  },
  unreachable: {
    tone: "bad",
    headline: "Cannot be reached",
    explanation: "Nothing is written until it is back.",
  },
  refused: {
    tone: "bad",
    headline: "Refused",
    explanation: "Nothing is written until the cause is mended.",
  },
};

/** @implements {Page} */
export class NodesPage {
  element = h("div", { class: "stack" });

  async refresh() {
    const nodes = await readNodes();
    if (!this.element.isConnected) return;
    const missing = nodes.filter((node) => healthOf(node).tone === "bad").length;
    setTitle(missing ? `(${missing}) Nodes` : "Nodes");
    const verdict = missing > 0 && pill({ tone: "bad", word: `${missing} missing` });
    patch(
      this.element,
      h("div", { class: "heading" }, h("h1", {}, "Nodes"), h("span", { role: "status" }, verdict)),
      troubles(nodes.filter((node) => healthOf(node).headline)),
      card("Cluster", counted(nodes.length, "node"), list(nodes)),
    );
  }
}

/**
 * @param {ClusterNode} node
 * @returns {Health}
 */
function healthOf({ status, last_error }) {
  const health = { ...STATUSES[status], word: capital(status) };
  return { ...health, cause: health.tone === "bad" && last_error ? capital(last_error) : null };
}

/**
 * @param {ClusterNode[]} nodes
 * @returns {Child}
 */
function troubles(nodes) {
  return (
    nodes.length > 0 &&
    h(
      "section",
      { class: "troubles", "aria-label": "Needs attention" },
      nodes.map((node) => trouble(healthOf(node), h("span", {}, `Node ${node.node}`))),
    )
  );
}

/**
 * @param {ClusterNode[]} nodes
 * @returns {HTMLElement}
 */
function list(nodes) {
  const numbers = ["Buckets", "Workers", "Epoch", "Memory", "Disk", "Sent"];
  const headings = [
    ...["Node", "Address", "Status"].map((title) => ({ title })),
    ...numbers.map((title) => ({ title, class: "number" })),
    { title: "Last seen" },
  ];
  const rows = nodes.map((node) => [
    String(node.node),
    node.address,
    pill(healthOf(node)),
    ...[node.buckets, node.workers, node.epoch].map(exact),
    ...[node.memory_bytes, node.disk_bytes, node.sent_bytes].map(bytes),
    node.last_seen !== null && moment(node.last_seen),
  ]);
  return grid("Nodes", headings, rows);
}
