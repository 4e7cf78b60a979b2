// Sends what the user does to the server, which holds every choice and draws each screen.
"use strict";

const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const current = () => document.querySelector("[data-version]");
const notice = (text) => (document.getElementById("notice").textContent = text);
document.documentElement.lang = "en";
let before = { step: null, focus: "", open: false };

function values() {
  const read = (control) => (control.type === "checkbox" && !control.checked ? "" : control.value);
  const rows = (field) => all(".row", field).map((row) => all("[data-value]", row).map(read));
  return Object.fromEntries(all("[data-setting]").map((one) => [one.dataset.setting, rows(one)]));
}

function send(action, argument = "") {
  const event = {
    action,
    argument,
    values: values(),
    version: Number(current()?.dataset.version),
    tab: sessionStorage.getItem("tab"),
    reloaded: performance.getEntriesByType("navigation")[0]?.type === "reload",
  };
  if (action !== "edit") current()?.setAttribute("aria-busy", "true");
  Shiny.setInputValue("event", event, { priority: "event" });
}

async function upload(role, file) {
  notice(`Loading ${file.name}…`);
  current().setAttribute("aria-busy", "true");
  const address = `tabs/${current().dataset.tab}/uploads/${role}`;
  try {
    await fetch(`${address}?name=${encodeURIComponent(file.name)}`, { method: "PUT", body: file });
  } catch {
    // The server hangs up on a file that is too large, and says so on the next screen.
  }
  notice("");
  Shiny.setInputValue("event", { action: "redraw" }, { priority: "event" });
}

function addRow(button) {
  const last = all(".row", button.closest("[data-setting]")).pop();
  const row = last.cloneNode(true);
  for (const control of all("[data-value]", row)) {
    control.value = "";
    control.required = false;
    control.removeAttribute("id");
    control.setAttribute("aria-label", `Another: ${control.ariaLabel ?? button.dataset.add}`);
  }
  last.after(row);
  row.querySelector("[data-value]").focus();
}

function afterDrawing() {
  const { tab, step } = current().dataset;
  sessionStorage.setItem("tab", tab);
  if (history.state?.step !== step) {
    history[before.step ? "pushState" : "replaceState"]({ step }, "", `#${step}`);
  }
  if (step === before.step && before.open) document.querySelector("#more")?.setAttribute("open", "");
  const kept = step === before.step && document.getElementById(before.focus);
  (kept || document.querySelector("h1")).focus({ preventScroll: true });
  if (step !== before.step) scrollTo(0, 0);
  if (kept?.name === "job") document.querySelector("form")?.scrollIntoView({ block: "nearest" });
  before.step = step;
}

document.addEventListener("click", ({ target }) => {
  const button = target.closest("button");
  if (button?.dataset.add) addRow(button);
  else if (button?.dataset.action) send(button.dataset.action, button.dataset.argument);
});
document.addEventListener("submit", (event) => {
  event.preventDefault();
  send(event.target.dataset.action, event.target.dataset.argument);
});
document.addEventListener("input", ({ target }) => {
  const row = target.closest(".either");
  if (row) all("[data-value]", row).forEach((other) => other !== target && (other.value = ""));
  if (target.matches("[data-value]")) send("edit");
});
document.addEventListener("change", ({ target }) => {
  if (target.dataset.upload && target.files.length) upload(target.dataset.upload, target.files[0]);
  else if (target.dataset.change) send(target.dataset.change, target.value);
});
document.addEventListener("invalid", ({ target }) => target.closest("details")?.setAttribute("open", ""), true);
document.addEventListener("dragover", (event) => event.preventDefault());
document.addEventListener("drop", (event) => {
  event.preventDefault();
  const [file] = event.dataTransfer.files;
  const input = (event.target.closest(".field") ?? document).querySelector("[data-upload]");
  if (file?.name.endsWith(".toml")) upload("settings", file);
  else if (file && input) upload(input.dataset.upload, file);
});
addEventListener("popstate", ({ state }) => state && send("go", state.step));

$(document).on("shiny:sessioninitialized", () => send("redraw"));
$(document).on("shiny:value", ({ name }) => {
  if (name !== "screen") return;
  before.focus = document.activeElement.id;
  before.open = Boolean(document.querySelector("#more")?.open);
});
$(document).on("shiny:disconnected", () =>
  notice("The page has lost touch with poolboost. Reload it. If that fails, start poolboost app again."),
);
new MutationObserver(() => current() && afterDrawing()).observe(document.getElementById("screen"), {
  childList: true,
});
