// The shell: picks the page by the address, and asks for the token when the port does.

import { hasToken, setToken } from "./api.js";
import { find, h, patch } from "./dom.js";
import { groupPage } from "./group.js";
import { groupsPage } from "./groups.js";
import { overviewPage } from "./overview.js";
import { readinessPage } from "./readiness.js";
import { routesPage } from "./routes.js";
import { topicPage } from "./topic.js";
import { topicsPage } from "./topics.js";
import { updates, View } from "./view.js";
import { empty, field, heading } from "./widgets.js";

const THEME = "sluicegate.theme";

/** The first that matches, with its place in the menu. @type {[RegExp, string, (view: View) => Node][]} */
const PAGES = [
  [/^\/$/, "#/", overviewPage],
  [/^\/topics$/, "#/topics", topicsPage],
  [/^\/topics\/[\w.-]+$/, "#/topics", topicPage],
  [/^\/groups$/, "#/groups", groupsPage],
  [/^\/group$/, "#/groups", groupPage],
  [/^\/readiness$/, "#/readiness", readinessPage],
  [/^\/routes$/, "#/routes", routesPage],
  [/^/, "", () => h("div", {}, heading("No such page"), empty("Choose one from the menu."))],
];

const main = find("main");
/** @type {View | undefined} */
let view;
/** Until the port has let one request pass, no page sends several: each wrong token costs a wait. */
let isAdmitted = false;

function visit() {
  view?.end();
  const own = (view = new View(location.hash.slice(1), askForToken));
  if (!isAdmitted) {
    own.poll(async () => {
      patch(find("#site"), (await own.get("api/v1/site")).name);
      isAdmitted = true;
      find("#forget").hidden = !hasToken();
      visit();
    });
    return;
  }
  const [, menu, page] = PAGES.filter(([pattern]) => pattern.test(own.path))[0];
  for (const link of document.querySelectorAll("#top nav a")) {
    link.ariaCurrent = link.getAttribute("href") === menu ? "page" : null;
  }
  main.replaceChildren(page(own));
  document.title = `${find("h1").textContent} · ${find("#site").textContent} · Sluicegate`;
}

function askForToken() {
  const wasRefused = hasToken();
  view?.end();
  setToken(null);
  isAdmitted = false;
  find("#forget").hidden = true;
  patch(find("#site"));
  patch(find("#trouble"));
  document.title = "Sluicegate";
  // A header cannot carry anything else.
  const input = h("input", { id: "token", type: "password", required: true, pattern: "[ -~]+" });
  /** @param {Event} event */
  const onsubmit = (event) => {
    event.preventDefault();
    setToken(input.value.trim());
    visit();
  };
  main.replaceChildren(
    h(
      "form",
      { class: "card gate", onsubmit },
      h("h1", {}, "This site needs its token"),
      h("p", { class: "muted" }, "Give admin.read_token or admin.token. It stays in this tab."),
      field("Token", input),
      wasRefused && h("p", { class: "note bad", role: "alert" }, "The token is wrong."),
      h("button", { class: "primary" }, "Open the console"),
    ),
  );
  input.focus();
}

document.documentElement.dataset.theme = localStorage.getItem(THEME) ?? "";
find("#theme").onclick = () => {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const { dataset } = document.documentElement;
  const wanted = (dataset.theme || system) === "dark" ? "light" : "dark";
  // Choosing the system's own goes back to following it.
  dataset.theme = wanted === system ? "" : wanted;
  localStorage.setItem(THEME, dataset.theme);
};
find("#live").onclick = () => {
  updates.paused = !updates.paused;
  document.body.classList.toggle("paused", updates.paused);
  patch(find("#live"), updates.paused ? "Paused" : "Live");
};
find("#forget").onclick = () => {
  setToken(null);
  askForToken();
};
find("#skip").onclick = () => main.focus();
addEventListener("keydown", (event) => {
  const box = main.querySelector("input[type=search]");
  const isTyping = event.target instanceof HTMLInputElement;
  if (event.key === "/" && !isTyping && box instanceof HTMLElement) {
    event.preventDefault();
    box.focus();
  }
});
addEventListener("hashchange", () => {
  visit();
  main.focus({ preventScroll: true });
  scrollTo(0, 0);
});
visit();
