// Joins the parts of the page.

import { $, reporting } from "./dom.js";
import { setUpFit } from "./fit.js";
import { setUpInsight } from "./insight.js";
import { findFits, setUpJobs } from "./jobs.js";
import { askForKey } from "./key.js";
import { load, setUpModels } from "./models.js";
import { setUpPlot } from "./plot.js";
import { setUpPredict } from "./predict.js";
import { setUpResult } from "./result.js";
import { watch } from "./state.js";
import { setUpUpload } from "./upload.js";

const parts = [setUpUpload, setUpFit, setUpJobs, setUpResult, setUpPlot, setUpInsight, setUpPredict, setUpModels];
for (const setUp of parts) setUp();

$("#change-key").onclick = () => askForKey();
watch(["key"], ({ key }) => {
  $("#change-key").hidden = !key;
  for (const alert of document.querySelectorAll("[role=alert]")) alert.replaceChildren();
  reporting("#page", () => Promise.all([load(), findFits()]))();
});
