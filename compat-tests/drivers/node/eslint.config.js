import js from "@eslint/js";

const markup = ["innerHTML", "outerHTML", "insertAdjacentHTML"].map((property) => ({
  property,
  message: "The console shows what clients wrote. Build nodes with dom.js.",
}));

export default [
  js.configs.recommended,
  {
    files: ["console/*.js"],
    // tsc knows the browser's globals, and checks every name.
    rules: { "no-undef": "off", "no-restricted-properties": ["error", ...markup] },
  },
];
