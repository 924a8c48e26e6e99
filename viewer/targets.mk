.PHONY: demo lint-viewer

demo: all ## record a real program, print the top of its report, and make a page of it
	@scripts/install-packages demo
	@viewer/demo $(BUILD)

lint: lint-viewer

lint-viewer:
	@$(if $(FILES),$(if $(filter viewer/% ./viewer/%,$(FILES)),viewer/lint),viewer/lint)
