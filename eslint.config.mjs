import js from "@eslint/js";
import globals from "globals";

export default [
  { ignores: ["**/node_modules/", "**/target/", "drill-results/"] },
  js.configs.recommended,
  { files: ["**/*.mjs"], languageOptions: { globals: globals.node } },
  { files: ["drills/**/*.js"], languageOptions: { sourceType: "commonjs", globals: globals.node } },
  { files: ["reports/**/*.js"], languageOptions: { sourceType: "script", globals: globals.browser } },
];
