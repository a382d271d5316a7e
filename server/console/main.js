// The frame around the pages: the address, the login, the theme, and keeping a page up to date.

import {
  Failure,
  logOut,
  login,
  recall,
  remember,
  reportOf,
  useDatabase,
  writeRefusal,
} from "./api.js";
import { h, patch } from "./dom.js";
import { EditorPage } from "./editor.js";
import { capital } from "./format.js";
import { loginForm } from "./login.js";
import { NodesPage } from "./nodes.js";
import { ObjectPage } from "./object.js";
import { PipelinePage } from "./pipeline.js";
import { readDatabases, readNodes } from "./tables.js";
import { callout, icon } from "./widgets.js";

/** @import { Report } from "./api.js" */
/** @import { Page } from "./widgets.js" */

/** The server takes a sample this often. */
const REFRESH_MS = 2000;

const top = h("header", { class: "top-bar" });
const banner = h("div", { class: "banner", role: "alert" });
const main = h("main", { tabindex: -1 });

/** @type {Page | undefined} None while the login form is shown. */
let page;
/** @type {{editor: EditorPage, owner: string} | undefined} It lasts while its user and database do. */
let kept;
/** @type {string[]} */
let databases = [];
let isCluster = false;
/** Tells one showing of a page from the next. */
let visits = 0;

function showPage() {
  const owner = JSON.stringify([login.user, login.database]);
  if (kept?.owner !== owner) kept = { editor: new EditorPage(), owner };
  const next = location.hash === "#/sql" ? kept.editor : newPage();
  replace(next, next.element);
  if (next === kept.editor) kept.editor.open();
  void keepFresh(next, ++visits);
}

/** @returns {Page} */
function newPage() {
  if (location.hash === "#/nodes") return new NodesPage();
  const id = /^#\/object\/(\d+)$/.exec(location.hash)?.[1];
  return id ? new ObjectPage(Number(id)) : new PipelinePage();
}

/** @param {Report} [refusal] */
function showLogin(refusal) {
  visits++;
  replace(undefined, loginForm(showPage, refusal));
  patch(banner);
}

/**
 * @param {Page | undefined} next
 * @param {HTMLElement} element
 */
function replace(next, element) {
  const isFirst = !main.hasChildNodes();
  page?.close?.();
  page = next;
  main.replaceChildren(element);
  main.classList.remove("stale");
  if (!isFirst) main.focus({ preventScroll: true });
  scrollTo(0, 0);
  drawTop();
}

/**
 * @param {Page} shown
 * @param {number} visit
 */
async function keepFresh(shown, visit) {
  while (visit === visits) {
    try {
      // This comes first, since it also logs in if that takes no password.
      databases = await readDatabases();
      isCluster = (await readNodes()).length > 1;
      const [refusal] = await Promise.all([writeRefusal(), shown.refresh()]);
      if (visit !== visits) return;
      patch(
        banner,
        refusal &&
          callout("bad", [
            h("strong", {}, "The server takes no writes"),
            h("span", {}, capital(refusal)),
          ]),
      );
      main.classList.remove("stale");
      drawTop();
    } catch (error) {
      if (visit !== visits) return;
      if (error instanceof Failure && error.status === 401) return showLogin(error.report);
      const advice = h("span", {}, "What you see may be out of date. Trying again…");
      patch(banner, callout("bad", [h("strong", {}, capital(reportOf(error).message)), advice]));
      main.classList.toggle("stale", shown !== kept?.editor);
    }
    await nextTurn();
  }
}

/** Nothing is asked of the server while nobody looks. */
async function nextTurn() {
  await new Promise((resolve) => setTimeout(resolve, REFRESH_MS));
  while (document.hidden) {
    await new Promise((resolve) =>
      document.addEventListener("visibilitychange", resolve, { once: true }),
    );
  }
}

function drawTop() {
  const [isEditor, isNodes] = ["#/sql", "#/nodes"].map((hash) => location.hash === hash);
  /** @type {(href: string, label: string, isCurrent: boolean) => HTMLElement} */
  const tab = (href, label, isCurrent) =>
    h("a", { href, "aria-current": isCurrent && "page" }, label);
  const options = databases.map((name) =>
    h("option", { selected: name === login.database, value: name, "data-key": name }, name),
  );
  patch(
    top,
    h(
      "a",
      { class: "brand", href: "#/", "aria-label": "Freshet" },
      h("img", { src: "icon.svg", alt: "" }),
      h("span", {}, "Freshet"),
    ),
    h(
      "nav",
      {},
      page && [
        tab("#/", "Pipeline", !isEditor && !isNodes),
        isCluster && tab("#/nodes", "Nodes", isNodes),
        tab("#/sql", "SQL", isEditor),
      ],
    ),
    h(
      "div",
      { class: "account" },
      page && [
        options.length > 1
          ? h("select", { "aria-label": "Database", onchange: changeDatabase }, options)
          : h("span", { class: "muted", title: "Database" }, login.database),
        h("span", { class: "user", title: "User" }, login.user),
        h(
          "button",
          { class: "plain", onclick: leave },
          login.hasPassword ? "Log out" : "Switch user",
        ),
      ],
    ),
    h(
      "button",
      {
        class: "plain",
        "aria-label": "Switch between light and dark",
        title: "Light or dark",
        onclick: switchTheme,
      },
      icon("theme"),
    ),
  );
}

/** @param {Event & {target: HTMLSelectElement}} event */
function changeDatabase({ target }) {
  useDatabase(target.value);
  history.replaceState(null, "", location.hash === "#/sql" ? "#/sql" : "#/");
  showPage();
  target.focus();
}

async function leave() {
  visits++;
  await logOut();
  kept = undefined;
  showLogin();
}

/** Choosing what the system prefers goes back to following the system. */
function switchTheme() {
  const preferred = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const wanted =
    (document.documentElement.dataset.theme || preferred) === "dark" ? "light" : "dark";
  document.documentElement.dataset.theme = wanted === preferred ? "" : wanted;
  remember("theme", document.documentElement.dataset.theme);
}

document.documentElement.dataset.theme = recall("theme", "");
document.body.append(top, banner, main);
addEventListener("resize", () => page?.resize?.());
addEventListener("hashchange", () => page && showPage());
showPage();
