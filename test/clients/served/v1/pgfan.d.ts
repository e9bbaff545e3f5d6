export * from "../../../../client/js/pgfan.js";
