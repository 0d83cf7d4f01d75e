"use strict";
for (const all of document.querySelectorAll("input[data-ticks]")) {
    all.addEventListener("change", () => {
        for (const box of document.getElementsByName(all.dataset.ticks)) {
            box.checked = all.checked;
        }
    });
}
