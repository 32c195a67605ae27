// Joins the parts of the page.

import { $, reporting } from "./dom.js";
import { setUpFit } from "./fit.js";
import { findFits, setUpJobs } from "./jobs.js";
import { askForKey } from "./key.js";
import { load, setUpModels } from "./models.js";
import { setUpPlot } from "./plot.js";
import { setUpPredict } from "./predict.js";
import { setUpResult } from "./result.js";
import { watch } from "./state.js";
import { setUpUpload } from "./upload.js";

for (const setUp of [setUpUpload, setUpFit, setUpJobs, setUpResult, setUpPlot, setUpPredict, setUpModels]) setUp();

$("#change-key").onclick = () => askForKey();
watch(["key"], ({ key }) => {
  $("#change-key").hidden = !key;
  for (const alert of document.querySelectorAll("[role=alert]")) alert.replaceChildren();
  reporting("#page", () => Promise.all([load(), findFits()]))();
});
