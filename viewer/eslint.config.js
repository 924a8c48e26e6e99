import js from "@eslint/js";
import globals from "globals";

const PARSES_MARKUP = [
  "innerHTML",
  "outerHTML",
  "insertAdjacentHTML",
  "setHTMLUnsafe",
  "createContextualFragment",
  "srcdoc",
];
// The page's policy stops requests, but no policy stops navigation or WebRTC.
const LEAVES_THE_PAGE = [
  "fetch",
  "open",
  "XMLHttpRequest",
  "WebSocket",
  "WebTransport",
  "EventSource",
  "RTCPeerConnection",
  "Worker",
  "navigator",
  "navigation",
  "window",
  "self",
  "globalThis",
];

export default [
  js.configs.recommended,
  {
    languageOptions: { globals: globals.browser },
    rules: {
      eqeqeq: "error",
      "max-len": ["error", 100],
      "no-eval": "error",
      "no-implied-eval": "error",
      "no-new-func": "error",
      "no-shadow": "error",
      "no-var": "error",
      "prefer-const": "error",
      "no-restricted-globals": ["error", "DOMParser", ...LEAVES_THE_PAGE],
      "no-restricted-properties": [
        "error",
        ...PARSES_MARKUP.map((property) => ({ property, message: "Names must stay text." })),
        { object: "document", property: "write" },
        { object: "document", property: "location" },
        { object: "location", allowProperties: ["hash"] },
      ],
    },
  },
];
