// `npm run lint` runs ESLint from the repository's root, so paths start there.
import js from "@eslint/js";
import globals from "globals";

export default [
  js.configs.recommended,
  { languageOptions: { globals: globals.browser }, rules: { eqeqeq: ["error", "smart"], "no-var": "error", "prefer-const": "error" } },
  { files: ["test/**"], languageOptions: { globals: globals.node } },
];
