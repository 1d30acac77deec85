// Shows a key, a value or a header as text, JSON or hex.

import { h } from "./dom.js";

/** @import { Content } from "./dom.js" */
/** @import { Field } from "./types.js" */

const PREVIEW_CHARS = 300;
/** Past this, an element for each token makes the page slow. */
const MAX_COLOURED = 64 << 10;
const MAX_INDENT = 24;
const TOKENS = /"[^"\\]*(?:\\.[^"\\]*)*"|\{\s*\}|\[\s*\]|[{}[\],:]|[^\s{}[\],:"]+/g;

/** One line of it. @param {Field | null} field @param {string} format */
export function preview(field, format) {
  if (!field || field.size === 0) return absence(field);
  const start = { ...field, data: field.data.slice(0, PREVIEW_CHARS) };
  return h(
    "bdi",
    {},
    isHex(field, format) ? hex(bytesOf(start)) : visible(textOf(start).replace(/\s+/g, " ")),
  );
}

/** All that was sent of it. @param {Field | null} field @param {string} format @returns {Content} */
export function whole(field, format) {
  if (!field || field.size === 0) return h("pre", {}, absence(field));
  if (isHex(field, format)) return h("pre", { class: "hex", tabindex: 0 }, dump(bytesOf(field)));
  const text = textOf(field);
  const json = format !== "text" && pretty(text);
  const fallback =
    format === "json" && !json && h("small", {}, "It is not JSON, so it is shown as text.");
  return [h("pre", { tabindex: 0 }, json || visible(text)), fallback];
}

/** @param {Field | null} field */
function absence(field) {
  return h("i", { class: "muted" }, field ? "empty" : "null");
}

/** A small integer is valid UTF-8 too. @param {Field} field @param {string} format */
function isHex(field, format) {
  return (
    format === "hex" ||
    (format === "auto" && (field.encoding === "base64" || field.data.includes("\0")))
  );
}

/** @param {Field} field */
function bytesOf({ encoding, data }) {
  return encoding === "utf8"
    ? new TextEncoder().encode(data)
    : Uint8Array.from(atob(data), (it) => it.charCodeAt(0));
}

/** @param {Field} field */
function textOf(field) {
  return field.encoding === "utf8" ? field.data : new TextDecoder().decode(bytesOf(field));
}

/** Gives control characters their pictures, but for tabs and line ends. @param {string} text */
function visible(text) {
  return text.replace(/[^\t\n -\uffff]/g, (it) => String.fromCharCode(0x2400 + it.charCodeAt(0)));
}

/** @param {Uint8Array} bytes */
function hex(bytes) {
  return Array.from(bytes, (it) => it.toString(16).padStart(2, "0")).join(" ");
}

/** @param {Uint8Array} bytes */
function dump(bytes) {
  const lines = [];
  for (let at = 0; at < bytes.length; at += 16) {
    const line = bytes.subarray(at, at + 16);
    const letters = String.fromCharCode(...line).replace(/[^ -~]/g, ".");
    lines.push(`${at.toString(16).padStart(6, "0")}  ${hex(line).padEnd(47)}  ${letters}`);
  }
  return lines.join("\n");
}

/**
 * Lays JSON out token by token. Parsing and printing it would round long numbers, reorder keys and
 * drop repeated ones.
 * @param {string} text
 */
function pretty(text) {
  try {
    JSON.parse(text);
  } catch {
    return null;
  }
  const tokens = text.match(TOKENS) ?? [];
  let depth = 0;
  const newline = () => "\n" + "  ".repeat(Math.min(depth, MAX_INDENT));
  const parts = tokens.map((token, place) => {
    if (token === "{" || token === "[") {
      depth += 1;
      return token + newline();
    }
    if (token === "}" || token === "]") {
      depth -= 1;
      return newline() + token;
    }
    if (token === "," || token === ":") return token + (token === "," ? newline() : " ");
    const kind = tokens[place + 1] === ":" ? "key" : token.startsWith('"') ? "string" : "literal";
    return text.length > MAX_COLOURED ? token : h("span", { class: `json-${kind}` }, token);
  });
  return text.length > MAX_COLOURED ? parts.join("") : parts;
}
